"""Timers of minutes, hours and days, tried without the wait."""

import os

from harness import BUILD


class LeapingClock:
    """All the clocks of the programs that are given `environment`."""

    def __init__(self, folder):
        self.link, self.ahead_s = folder / "leap", 0
        self.environment = {**os.environ, "LD_PRELOAD": str(BUILD / "tests/leaping_clock/libleaping_clock.so"),
                            "CLOCK_LEAP_LINK": str(self.link)}

    def leap(self, seconds):
        """It is as if so much more time had passed."""
        self.ahead_s += seconds
        (draft := self.link.with_suffix(".new")).symlink_to(str(round(self.ahead_s * 1000)))
        draft.replace(self.link)
