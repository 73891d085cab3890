"""The soak's verdict, on made-up readings."""

import random

from soak.gauges import trends


def test_a_slow_leak_fails_and_warm_up_noise_and_a_spike_do_not():
    chance = random.Random(1)
    readings = [{
        "leaking descriptors": 100 + number // 5,
        "leaking kB": 30_000 + 60 * number + chance.randrange(1000),
        "warming kB": 500 * min(number, 39) + chance.randrange(1000),
        "spiking files": 300 if number in (117, 118, 119) else 1,
    } for number in range(120)]
    assert [each.name for each in trends(readings) if each.has_grown] == ["leaking descriptors", "leaking kB"]
