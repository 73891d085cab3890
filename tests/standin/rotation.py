"""
Launches from 1,000 stacks in turn, each of 100 native and 30 Python frames, and times backtrace() on the same stacks.
Prints the mean nanoseconds of each action as JSON. Usage: rotation.py ROUNDS
"""

import ctypes
import json
import random
import statistics
import sys

STACKS, NATIVE_FRAMES, PYTHON_FRAMES, FUNCTIONS = 1000, 100, 30, 300
COUNT_FRAMES, NOTHING, BACKTRACE, LAUNCH = range(4)
# Whatever seems to take longer was preempted.
LONGEST_NS = 200_000

native = ctypes.CDLL("librotation.so")
native.rotation_descend.restype = ctypes.c_int64


def make_step(number, through_c):
    """As in PyTorch, some calls go through an object's __call__, which takes native frames."""
    names = {}
    exec(f"def step_{number}({'self, ' * through_c}steps, at, rest): return steps[at](steps, at + 1, rest)", names)
    step = names[f"step_{number}"]
    return type("Module", (), {"__call__": step})() if through_c else step


def leaf(steps, at, rest):
    return native.rotation_descend(*rest)


def descend(path, depth, action):
    return PATHS[path][0](PATHS[path], 1, (path, depth, action))


def main():
    native.rotation_start()
    times = {NOTHING: [], BACKTRACE: [], LAUNCH: []}
    depth = NATIVE_FRAMES - descend(0, 0, COUNT_FRAMES)
    for path in range(STACKS):
        assert descend(path, depth, COUNT_FRAMES) == NATIVE_FRAMES
    for _ in range(1 + int(sys.argv[1])):
        for action, taken in times.items():
            for path in range(STACKS):
                taken.append(descend(path, depth, action))
    nothing, backtrace, launch = (mean(taken[STACKS:]) for taken in times.values())
    first = mean(times[LAUNCH][:STACKS])
    print(json.dumps({"backtrace": backtrace - nothing, "launch": launch - nothing, "first_launch": first - nothing}))


def mean(times):
    return statistics.fmean(time for time in times if time < LONGEST_NS)


random.seed(1)
STEPS = [[make_step(2 * number + through_c, through_c) for number in range(FUNCTIONS // 2)] for through_c in (0, 1)]
# The other frames are the module's, main()'s, descend()'s and the leaf's.
PATHS = [[random.choice(STEPS[at % 3 == 0]) for at in range(PYTHON_FRAMES - 4)] + [leaf] for _ in range(STACKS)]
main()
