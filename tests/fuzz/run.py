"""
Runs fuzz targets, one process at a time and in turns, until each has had its CPU seconds. It can be stopped at any
moment: the corpus and the running totals are kept in KERNLIGHT_CACHE/fuzz. `make fuzz` builds what it needs.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seeds_files  # noqa: F401
import seeds_memory  # noqa: F401
import seeds_programs  # noqa: F401
import seeds_services  # noqa: F401
from harness import BUILD, CACHE
from seeding import TARGETS, as_bytes, write_dictionary

HOME = CACHE / "fuzz"
LIMITS = ["-malloc_limit_mb=256", "-rss_limit_mb=2048", "-timeout=600"]
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=16:malloc_context_size=8", "UBSAN_OPTIONS": "print_stacktrace=1"}


def totals_of(name):
    path = HOME / name / "totals.json"
    return json.loads(path.read_text()) if path.exists() else {"executions": 0, "edges": 0, "cpu_seconds": 0}


def cpu_seconds_of(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start(name, scratch, flags, output):
    """It runs from a copy, since the sanitizers read the executable to report, and a build may have replaced it."""
    folder = scratch / name
    if not folder.exists():
        (folder / "seeds").mkdir(parents=True)
        for number, seed in enumerate(TARGETS[name](folder)):
            (folder / "seeds" / str(number)).write_bytes(as_bytes(seed))
        write_dictionary(name, folder / "words")
    (HOME / name / "corpus").mkdir(parents=True, exist_ok=True)
    longest = max(4096, *(seed.stat().st_size + 256 for seed in (folder / "seeds").iterdir()))
    command = [shutil.copy(BUILD / "tests/fuzz/fuzzer", scratch), *LIMITS, *flags, f"-max_len={longest}",
               f"-dict={folder}/words", f"-artifact_prefix={HOME / name}/", HOME / name / "corpus", folder / "seeds"]
    return subprocess.Popen(command, env=SANITIZERS | os.environ | {"KERNLIGHT_FUZZ": name}, stdout=output,
                            stderr=output, start_new_session=True)


def take_turn(name, seconds, scratch):
    """False if the target failed. A turn that is interrupted counts too."""
    log = HOME / f"{name}.log"
    with log.open("w") as output:
        process = start(name, scratch, ["-print_final_stats=1", "-len_control=0", "-print_funcs=0"], output)
    try:
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if cpu_seconds_of(process) >= seconds:
                break
            time.sleep(0.2)
    finally:
        os.kill(process.pid, signal.SIGUSR1)
        _, status, usage = os.wait4(process.pid, 0)
        text, totals = log.read_text(errors="replace"), totals_of(name)
        totals["cpu_seconds"] += usage.ru_utime + usage.ru_stime
        totals["executions"] += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
        totals["edges"] = int([totals["edges"], *re.findall(r" cov: (\d+)", text)][-1])
        (HOME / name / "totals.new").write_text(json.dumps(totals))
        (HOME / name / "totals.new").replace(HOME / name / "totals.json")
    return not status


def print_totals(name, remark=""):
    totals = totals_of(name)
    print(f"{name:12} {totals['executions']:>12,} executions {totals['edges']:>6,} edges "
          f"{totals['cpu_seconds']:>6.0f} CPU seconds  {remark}".rstrip(), flush=True)


def print_unreached(name, scratch):
    """The functions that the corpus misses, in the files that it reaches."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        if start(name, scratch, ["-runs=0", "-print_coverage=1"], output).wait():
            sys.exit(f"{name} fails on its corpus or its seeds: fuzz it to see how")
        output.seek(0)
        functions = re.findall(r"COVERED_FUNC:.* edges: (\d+)/\d+ (\S+) \S*?/(src/\S+\.c):", output.read())
    for file in sorted({file for edges, _, file in functions if int(edges)}):
        missed = [function for edges, function, its_file in functions if its_file == file and not int(edges)]
        print(f"{name}: {file}: {' '.join(missed) or 'all reached'}")


def fuzz(names, seconds, turn, scratch):
    """Returns the targets that failed. The one that has had least goes next."""
    failed = []
    while waiting := [name for name in names if name not in failed and totals_of(name)["cpu_seconds"] < seconds]:
        name = min(waiting, key=lambda name: totals_of(name)["cpu_seconds"])
        if not take_turn(name, turn, scratch):
            failed.append(name)
        print_totals(name, "FAILED" * (name in failed))
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; all if none is named")
    parser.add_argument("--seconds", type=float, default=600, help="the total of CPU time that each is to reach")
    parser.add_argument("--turn", type=float, default=60, help="CPU seconds before the next target takes over")
    parser.add_argument("--unreached", action="store_true", help="instead, list the functions that each corpus misses")
    arguments = parser.parse_args()
    names = arguments.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no target {', '.join(unknown)}: give some of {', '.join(TARGETS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.unreached:
            for name in names:
                print_unreached(name, Path(scratch))
            return 0
        failed = fuzz(names, arguments.seconds, min(arguments.turn, arguments.seconds), Path(scratch))
    print("== totals")
    for name in names:
        print_totals(name, f"FAILED: see {HOME / name}.log" * (name in failed))
    return bool(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
