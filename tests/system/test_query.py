"""`kernlight query` over files."""

import gzip
import json
import os
import pty
import random
import subprocess
from xml.etree import ElementTree

import pytest

from harness import KERNLIGHT, encode_batches, folded, kernlight
from recordings import HEADER, HOSTILE, START_MS, batch, expected_folded, flatten, random_batches, sample, split

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def write(tmp_path):
    """Writes a recording from batches, or from bytes."""

    def write_file(*contents, name="a.klight"):
        (tmp_path / name).write_bytes(contents[0] if isinstance(contents[0], bytes) else encode_batches(contents))
        return tmp_path / name

    return write_file


@pytest.fixture(scope="module")
def three():
    return split(encode_batches([batch(sample(name)) for name in ("first", "second", "third")]))


@pytest.mark.parametrize(
    "flags, type, keeps",
    [
        ([], "cpu", lambda s: True),
        (["--type", "gpu"], "gpu", lambda s: True),
        (["--where", '{node="a",process!="sh"}'], "cpu", lambda s: s["node"] == "a" and s["process"] != "sh"),
        (["--where", r'{thread=~"worker-\\d"}'], "cpu", lambda s: s["thread"] != "main"),
        (["--from", "1700000004.5", "--to", "2023-11-14T23:13:37+01:00"], "cpu", lambda s: 4500 <= s["ms"] < 17000),
    ],
)
def test_folded_stacks_are_the_sums_of_the_selected_samples(write, flags, type, keeps):
    batches = random_batches(4)
    kept = [s for s in flatten(batches, type) if keeps({**s["labels"], "ms": s["time_ms"] - START_MS})]
    assert kept
    assert kernlight("query", write(*batches), "--format", "folded", *flags).stdout == expected_folded(kept)


def test_functions_of_one_name_share_a_folded_line(write):
    path = write(batch(*(sample([{"name": "run", "file": file}], process="p") for file in ("a.so", "b.so"))))
    assert folded(path) == [(["p", "run"], 2)]


def test_the_table_counts_recursion_once(write):
    path = write(batch(sample("main walk walk walk", 3_000_000), sample("main walk leaf", 1_000_000)))
    rows = [line.split() for line in kernlight("query", path).stdout.splitlines()[3:]]
    assert [(row[-1], [word for word in row if word.endswith("%")]) for row in rows] == [
        ("walk", ["75.0%", "100.0%"]),
        ("leaf", ["25.0%", "25.0%"]),
        ("main", ["0.0%", "100.0%"]),
    ]


def test_svg_boxes_have_their_share_and_lie_under_their_callers(write):
    path = write(batch(sample("main big", 3, process="p"), sample("main small", 1, process="p")))
    root = ElementTree.fromstring(kernlight("query", path, "--format", "svg").stdout)
    boxes = {
        group.find(SVG + "title").text.split()[0]: [float(group.find(SVG + "rect").get(k)) for k in ("x", "y", "width")]
        for group in root.iter(SVG + "g")
    }
    x, y, width = boxes["main"]
    assert boxes["big"] == pytest.approx([x, y + 17, width * 0.75], abs=1)
    assert boxes["small"] == pytest.approx([x + width * 0.75, y + 17, width * 0.25], abs=1)


def test_hostile_names_stay_text_in_every_format(write):
    frame = {"name": HOSTILE, "file": HOSTILE}
    losses = [{"what": HOSTILE, "why": HOSTILE}]
    path = write(batch(sample([frame, "leaf"], 5, type=HOSTILE, process=HOSTILE), losses=losses))
    [(frames, value)] = folded(path)
    assert (len(frames), frames[2], value) == (3, "leaf", 5)
    table = kernlight("query", path)
    assert "\x1b" not in table.stdout + table.stderr and len(table.stderr.splitlines()) == 1
    root = ElementTree.fromstring(kernlight("query", path, "--format", "svg").stdout)
    assert {node.tag.removeprefix(SVG) for node in root.iter()} == {"svg", "g", "rect", "text", "title"}
    assert "<script>alert(1)</script>&" in "".join(root.itertext())
    for flags in ("--format", "json"), ("--json",):
        assert HOSTILE in json.loads(kernlight("query", path, *flags).stdout)["frames"]["name"]
    assert folded(path, "--where", "{process=%s}" % json.dumps(HOSTILE)) == [(frames, 5)]


def test_the_deepest_stack_and_the_largest_values_survive(write):
    deep = sample([f"f{depth}" for depth in range(4096)], 2**63 - 1)
    path = write(batch(deep, deep))
    assert folded(path) == [(deep["stack"], 2**63 - 1)]
    for format in ("top", "json", "svg", "pprof"):
        assert kernlight("query", path, "--format", format, text=False).stdout


def test_the_output_name_chooses_the_format(write, tmp_path):
    path = write(batch(sample("main", process="p")))
    for name in ("x.folded", "x.svg", "x.pb.gz"):
        assert kernlight("query", path, "-o", tmp_path / name).stdout == ""
    assert (tmp_path / "x.folded").read_text() == "p;main 1\n"
    assert ElementTree.parse(tmp_path / "x.svg").getroot().tag == SVG + "svg"
    assert b"main" in gzip.decompress((tmp_path / "x.pb.gz").read_bytes())


def test_pprof_is_not_written_to_a_terminal(write):
    ours, theirs = pty.openpty()
    command = [KERNLIGHT, "query", write(batch(sample("main"))), "--format", "pprof"]
    result = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(ours)
    os.close(theirs)
    assert result.returncode == 2 and "add -o FILE.pb.gz" in result.stderr


def test_a_batch_counts_once_however_often_it_is_given(write, three):
    files = write(three[0] + three[1] + three[0]), write(three[1] + three[2], name="b.klight")
    assert folded(*files) == [(["first"], 1), (["second"], 1), (["third"], 1)]


def test_a_recording_can_come_through_a_pipe(three):
    result = kernlight("query", "/dev/stdin", "--format", "folded", input=b"".join(three), text=False)
    assert result.stdout == b"first 1\nsecond 1\nthird 1\n"


@pytest.mark.parametrize("kept", [2, HEADER.size - 1, HEADER.size, -1])
def test_a_cut_off_file_opens_up_to_its_last_whole_batch(write, three, kept):
    result = kernlight("query", write(three[0] + three[1] + three[2][:kept]), "--format", "folded")
    assert result.stdout == "first 1\nsecond 1\n"
    assert "ends inside a batch" in result.stderr and "damaged" not in result.stderr


@pytest.mark.parametrize("which", range(3))
def test_a_damaged_batch_is_left_out_and_counted(write, three, which):
    others = "".join(f"{name} 1\n" for number, name in enumerate(("first", "second", "third")) if number != which)
    for place in (0, 5, 9, 20, 50, HEADER.size + 3, -1):
        batches = [bytearray(each) for each in three]
        batches[which][place] ^= 0x10
        result = kernlight("query", write(b"".join(batches)), "--format", "folded")
        assert result.stdout == others
        assert "has 1 damaged" in result.stderr or (which, place) == (2, 9) and "ends inside" in result.stderr


def test_files_that_cannot_be_read_say_why(write, three, tmp_path):
    cases = {
        write(b"", name="empty"): "is empty",
        write(random.Random(1).randbytes(100_000), name="noise"): "not a Kernlight recording",
        write(b"some notes\n", name="text"): "not a Kernlight recording",
        write(three[0][:70], name="cut"): "holds no batch",
        write(three[0][:4] + b"\x63" + three[0][5:], name="new"): "too new",
        tmp_path / "absent": "No such file",
        tmp_path: "Is a directory",
        "/dev/zero": "not a Kernlight recording",
    }
    for path, words in cases.items():
        [message] = kernlight("query", path, status=1).stderr.splitlines()
        assert str(path) in message and words in message


def test_types_with_different_units_are_not_added_up(write):
    path = write(batch(sample("a")), batch(sample("a"), types={"cpu": "samples"}))
    assert "keep the two apart" in kernlight("query", path, status=2).stderr


def test_losses_in_the_selection_go_to_standard_error(write):
    path = write(*random_batches(4))
    assert kernlight("query", path).stderr.splitlines() == [
        "kernlight: warning: a: 4 samples lost: the ring was full",
        "kernlight: warning: b: 6 samples lost: the ring was full",
    ]
    narrowed = kernlight("query", path, "--where", '{node="b",process="sh"}', "--from", "1700000013")
    assert narrowed.stderr == "kernlight: warning: b: 4 samples lost: the ring was full\n"


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--where", '{process="nobody"}'], "the selector matches none"),
        (["--from", "now-1h"], "the data runs from 2023-11-14T22:13:20Z to 2023-11-14T22:13:30Z"),
        (["--type", "gpu"], "gpu was being collected"),
    ],
)
def test_an_empty_result_says_why(write, flags, words):
    result = kernlight("query", write(batch(sample("main"), types={"gpu": "nanoseconds"})), *flags)
    assert result.stdout == "" and words in result.stderr


def test_the_default_type_is_cpu_or_else_the_first(write):
    assert folded(write(batch(sample("a", type="gpu"), sample("b")))) == [(["b"], 1)]
    assert folded(write(batch(sample("a", type="gpu"), sample("b", type="other")))) == [(["a"], 1)]


@pytest.mark.parametrize(
    "flags, status, words",
    [
        (["--type", "gup"], 2, "give one of cpu, gpu"),
        (["--format", "xml"], 2, "give one of top, folded"),
        (["--where", "{process=sh}"], 2, "double quotes"),
        (["--from", "yesterday"], 2, "now-15m"),
        (["--from", "now", "--to", "now-1h"], 2, "after its end"),
        (["--server", "127.0.0.1:1"], 2, "choose one"),
        (["-o", "x.txt"], 2, "add --format"),
        (["-o", "x.json"], 1, "has no timeline"),
        (["-o", "a.klight", "--format", "top"], 2, "would overwrite"),
        (["-o", "absent/x.svg"], 1, "cannot create absent/x.svg"),
        (["-o", "/dev/full", "--format", "top"], 1, "No space left"),
    ],
)
def test_bad_input_gets_one_message_and_harms_nothing(write, tmp_path, flags, status, words):
    path = write(batch(sample("main"), sample("kernel", type="gpu")))
    before = path.read_bytes()
    [message] = kernlight("query", path, *flags, status=status, cwd=tmp_path).stderr.splitlines()
    assert words in message
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before
