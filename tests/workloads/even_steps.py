"""
Repeats one short step under 30 Python frames. Ten times a second it prints the monotonic time, and by what share the
mean step was longer than the median one: that is the time which something else took from it.
"""

import json
import statistics
import time

DOCUMENT = json.dumps({f"key {number}": [number, str(number)] for number in range(20)})


def step():
    return sum(len(key) + number for key, (number, _) in json.loads(DOCUMENT).items())


def run():
    while True:
        times = [time.monotonic()]
        while times[-1] - times[0] < 0.1:
            for _ in range(10):
                step()
            times.append(time.monotonic())
        lengths = [end - start for start, end in zip(times, times[1:])]
        print(times[-1], statistics.fmean(lengths) / statistics.median(lengths) - 1, flush=True)


def descend(depth):
    return descend(depth - 1) if depth else run()


descend(27)
