"""What must hold for every version of Node.js. Each check is of one case of the workload, recorded in `folder`."""

import re
from collections import Counter

from cpu_harness import SCRIPTS, assert_whole, having, weight
from harness import kernlight, total
from runtime_cases import assert_mostly_under, assert_three_to_one, marked_line
from symbol_rig import pprof_stacks

SOURCE = SCRIPTS / "node.js"
UNKNOWN = "[unknown JavaScript function]"
CALLERS = ["_start", "node::Start", "spin", "callers"]
TIERS = {"ignition": ["--max-opt=0"], "sparkplug": ["--max-opt=1"], "maglev": ["--max-opt=2"], "turbofan": []}
CHURN_FLAGS = ["--expose-gc", "--stress-compaction"]


def with_lines(folder):
    kernlight("query", folder / "out.klight", "-o", folder / "out.pb.gz")
    return pprof_stacks((folder / "out.pb.gz").read_bytes())


def assert_callers(stacks, folder, source=SOURCE):
    assert_three_to_one(stacks, [*CALLERS, "heavy", "work"], [*CALLERS, "shapes.light", "work"])
    assert_mostly_under(having(stacks, "callers"), "mix", ["work", "mix"], 0.98)
    under = [(value, stack) for value, stack in with_lines(folder) if any(frame[0] == "callers" for frame in stack)]
    for name in "heavy", "shapes.light", "work", "mix":
        places = Counter()
        for value, stack in under:
            places.update({frame[1:]: value for frame in stack if frame[0] == name})
        # The rest is the function's entry, its loop and its return.
        place, value = places.most_common(1)[0]
        assert place == (str(source), marked_line(SOURCE, name.split(".")[-1])), places
        assert value > (0.5 if name == "mix" else 0.8) * places.total(), places


def assert_native(stacks, sort=("Builtins_ArrayPrototypeSort",)):
    stacks = having(stacks, "native")
    assert total(stacks, "native", "Größe", *sort, "(anonymous)")
    assert total(stacks, "native", "[regular expression]")
    assert any(frames[-1].endswith("_[k]") for frames, _ in having(having(stacks, "statSync"), "uv_fs_stat"))
    assert_whole(stacks, 0.98)


def assert_churn(stacks, folder):
    """The two workers give the same numbers to scripts of the same length."""
    families, lined, all_made = set(), 0, 0
    for value, stack in with_lines(folder):
        made = [frame for frame in stack if re.match(r"(inner|outer)_\w\d", frame[0]) or "/made/" in frame[1]]
        assert len({file for _, file, _ in made}) <= 1, made
        for name, file, line in (frame for frame in made if frame[0] != "(anonymous)"):
            kind, family, number = re.fullmatch(r"(\w+)_(\w)(\d+)", name).groups()
            assert file == f"/made/{family}{number}.js" and line in (0, int(number) + 2 + (kind == "outer")), made
            families.add(family)
            lined, all_made = lined + value * bool(line), all_made + value
    assert families == set("mab") and lined > 0.8 * all_made
    running = having(stacks, "generate")
    assert weight(having(running, UNKNOWN)) < 0.1 * weight(running)
    assert_whole(stacks, 0.98)
