"""pprof, folded stacks and perf's text: from files and pipes, through `import`, and as uploads."""

import collections
import gzip
import json
import random
import re
import subprocess

import pytest

from harness import encode_batches, folded, kernlight, parse_folded, total, wait_for
from node_clients import node_command
from profiles import form, message, pprof
from public_data import PROFILE_TOTALS, real_profile
from recordings import HOSTILE, START_MS, batch, expected_folded, flatten, random_batches, sample
from serving import serving
from traces import pytorch_trace

FOLDED = "[unknown];main;wörk 3\nmain;do it;read_[k] 4\n"
PERF = """\
Web Content  41/42  [003] 100.000001:        250 cycles:u:
\tffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])
\t            1234 _ZN2ns4workEi+0x1f (/opt/my app (deleted))
\t            1230 std::vector<int>::at(unsigned long) const (inlined)
\t            1000 main@@V1+0x2 (/opt/my app (deleted))

Web Content  41/43  [001] 100.500000:          7 cache-misses:
\t    7f0000001000 [unknown] ([unknown])

kworker/0:1   9/9   [000] 101.000000:        100 cycles:k:  ffffffff81000020 worker_thread+0x4 ([kernel.kallsyms])
         sh  50/50  [000] 101.250000:          1 sched:sched_switch: prev_comm=sh prev_pid=50 ==> next_prio=120
\t            2000 _RNvCs1234_5crate3run (/bin/sh)
         sh  50/50  [000] 101.300000: PERF_RECORD_LOST lost 12
         sh  50/50  [000] 101.400000: PERF_RECORD_COMM: sh:50/50
"""
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian, packed": lambda text: gzip.compress(("\ufeff" + text).encode("utf-16-be")),
    "padded": lambda text: ("\n  \n" + text.replace("\n", " \n\n").rstrip()).encode(),
}


@pytest.fixture
def write(tmp_path):
    def write_file(contents, name="profile"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return write_file


def upload(server, body, query="", status=200, headers=None):
    response = server.request("POST", f"/api/v1/profiles?{query}", body, headers)
    assert response.status == status, response.body
    return json.loads(response.body)


def stacks(*source):
    return {";".join(frames): value for frames, value in folded(*source)}


@pytest.mark.parametrize("name", PROFILE_TOTALS)
def test_a_real_profile_gives_its_totals_directly_and_through_a_server(server, name):
    totals = PROFILE_TOTALS[name]
    kernlight("import", real_profile(name), "--server", server.address, "--label", "way=import")
    reply = upload(server, real_profile(name).read_bytes(), "label=way=upload")
    assert {each["name"]: each["total"] for each in reply["types"]}.items() >= totals.items()
    assert total(folded(real_profile(name))) == next(iter(totals.values()))
    for type, expected in totals.items():
        direct = folded(real_profile(name), "--type", type)
        assert total(direct) == expected
        for way in ("import", "upload"):
            assert folded("--server", server.address, "--type", type, "--where", f'way="{way}"') == direct


def test_real_folded_stacks_come_back_as_they_were_and_real_names_are_demangled():
    vertx, with_pid = real_profile("vertx.folded"), real_profile("with-pid.perf.txt")
    assert sorted(folded(vertx)) == sorted(parse_folded(vertx.read_text()))
    names = {name for frames, _ in folded(real_profile("rust.perf.txt")) for name in frames}
    assert "core::slice::raw::from_raw_parts_mut::precondition_check" in names
    assert not [name for name in names if name.startswith("_R")]
    betas = with_pid.read_text().count("_Z4betav")
    assert total(folded(with_pid, "--where", 'pid="9"'), "simple-terminat", "main", "beta") == betas


@pytest.mark.parametrize("packed", [True, False])
def test_pprof_gives_inlined_frames_labels_and_its_default_type(write, packed):
    inlined = (0, 0, (("leaf", "a.go", 3), ("_ZN2ns5outerEv", "a.cc", 9)))
    samples = [(["main", inlined], [1, 2, 3], {"tenant": "a", "worker": 7, "bytes": 48}), ([], [4, 5, 6], {})]
    contents = pprof(samples, ["objects/count", "space/kilobytes", "wait/ms"], packed=packed, default="space")
    assert stacks(write(contents)) == {"main;ns::outer;leaf": 2048, "[unknown]": 5120}
    path = write(gzip.compress(contents))
    selected = stacks(path, "--type", "wait", "--where", 'tenant="a",worker="7",bytes=""')
    assert selected == {"main;ns::outer;leaf": 3_000_000}
    assert re.search(r"go +leaf  \(a\.go:3\)", kernlight("query", path).stdout)


def test_pprof_addresses_become_those_of_the_elf_file(write):
    mappings = [
        (0x400000, 0x500000, 0, "/bin/fixed", "AB12"),
        (0x7F0000025000, 0x7F0000100000, 0x25000, "/lib/moved.so", "cd34"),
        (0, 0, 0, "[kernel.kallsyms]", "unknown"),
    ]
    stack = [(1, 0x401234, ()), (2, 0x7F0000026010, ()), (2, 0x777, ()), (0, 0x99, ()), (3, 1, (("read", "", 0),))]
    assert stacks(write(pprof([(stack, [1], {})], mappings=mappings))) == {
        "fixed+0x401234;moved.so@0x26010;moved.so+0x777;0x99;read_[k]": 1
    }


def test_a_server_names_an_uploaded_address_once_it_has_the_symbols(server, write, tmp_path):
    program, build_id = tmp_path / "program", "ab" * 20
    flags = ["-g", "-pie", "-fPIE", "-fuse-ld=bfd", f"-Wl,--build-id=0x{build_id}", "-o", program]
    subprocess.run(["gcc", write("void wanted(void) {}\nint main(void) {}\n", "a.c"), *flags], check=True)
    address = int(re.search(r"(\w+) T wanted", subprocess.check_output(["nm", program], text=True))[1], 16)
    base = 0x555555554000
    mapping = (base + 0x1000, base + 0x2000, 0x1000, "/program", build_id)
    upload(server, pprof([([(1, base + address + 1, ())], [1], {})], mappings=[mapping]))
    assert stacks("--server", server.address) == {f"program@{address + 1:#x}": 1}
    kernlight("upload-symbols", program, "--server", server.address)
    wait_for(lambda: stacks("--server", server.address) == {"wanted": 1}, "the name")


def test_view_serves_several_formats_at_once(write):
    with serving("view", write(FOLDED, "a"), write(PERF, "b"), write(pprof([(["f"], [9], {})]), "c")) as view:
        assert [total(folded("--server", view.address, "--type", type)) for type in ("samples", "cpu")] == [7 + 2, 9]


def test_negative_values_become_a_type_of_their_own_with_a_warning(write):
    path = write(pprof([(["faster"], [-5], {}), (["slower"], [3], {})]))
    assert stacks(path) == {"slower": 3}
    assert stacks(path, "--type", "cpu_negative") == {"faster": 5}
    assert "1 negative values set apart: their sizes are in type 'cpu_negative'" in kernlight("query", path).stderr


def test_a_type_whose_unit_differs_is_kept_apart_and_never_refused(server, write):
    files = [
        write(pprof([(["f"], [value], {})], [type]), str(value))
        for value, type in enumerate(["cpu/count", "cpu/microseconds", "heap/bytes", "heap/objects"], 1)
    ]
    for file in files:
        upload(server, file.read_bytes())
    server.post(encode_batches([batch(sample("agent"))]))
    for source in (files, ["--server", server.address]):
        found = [total(folded(*source, "--type", type)) for type in ("cpu_count", "cpu", "heap", "heap_count")]
        assert found == [1, 2000, 3, 4]
        assert "values in count are in 'heap_count'" in kernlight("query", *source).stderr


def test_perf_script_keeps_events_apart(write):
    path = write(PERF)
    work = "Web Content;main;std::vector<int>::at(unsigned long) const;ns::work;do_syscall_64_[k]"
    assert stacks(path) == {work: 250, "kworker/0:1;worker_thread_[k]": 100}
    assert stacks(path, "--type", "samples", "--where", 'pid="41",tid="42"') == {work: 1}
    assert stacks(path, "--type", "cache-misses") == {"Web Content;[unknown]": 7}
    assert stacks(path, "--type", "samples_sched:sched_switch") == {"sh;crate::run": 1}
    assert "PERF_RECORD" not in kernlight("query", path, "--type", "none", status=2).stderr
    result = kernlight("query", path)
    assert "(my app (deleted))" in result.stdout and "12 samples lost" in result.stderr


@pytest.mark.parametrize(
    "text, value",
    [
        ("my app 7 1.5: 250 4a0 work (/bin/app)\n", 250),
        ("my app 7 1.5: 400 work (/bin/app)\n", 1),
        ("my app 7 cpu-clock: 4a0 work\n", 1),
        ("my app 7 250 cpu-clock:\n\t4a0 work\n  app.c:12\n", 250),
        ("my app 6/7 [001] U 1.5: 250 cycles:\n        4a0 work+0x1 (/bin/app)\n", 250),
    ],
)
def test_perf_script_may_have_other_fields(write, text, value):
    assert stacks(write(text)) == {"my app;work": value}


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it_reads_as_clean_text(write, way):
    trace = json.dumps(pytorch_trace(), indent=1)
    for text, comment in ((FOLDED, "# from a run, take 2\n"), (PERF, "# ========\n#\n"), (trace, "// rank 0\n")):
        expected = stacks(write(text))
        assert expected and stacks(write(SAVED[way](comment + text))) == expected


def test_a_pipe_is_read_across_its_pieces():
    text = "x;" * 4000 + "y" * 9000 + " 1\r\n" + "".join(f"main;é{number % 3} 2\r\n" for number in range(30_000))
    result = kernlight("query", "-", "--format", "folded", input=text.encode("utf-16"), text=False)
    assert [value for _, value in parse_folded(result.stdout.decode())] == [20_000, 20_000, 20_000, 1]


@pytest.mark.parametrize("extension", [".folded", ".pb.gz"])
def test_our_own_output_reads_back(write, tmp_path, extension):
    batches = random_batches(4)
    odd = batch(sample([HOSTILE, "ends in 3"], 5, process="#1"), sample([], 2), sample([{"name": "k", "kind": "gpu"}]))
    for contents in (batches, [odd]):
        recording, copy = write(encode_batches(contents)), tmp_path / f"copy{extension}"
        kernlight("query", recording, "-o", copy)
        assert sorted(folded(copy)) == sorted(folded(recording))
        assert total(folded(copy)) == sum(each["value"] for each in flatten(contents))
    if extension == ".pb.gz":
        assert kernlight("query", copy).stdout == kernlight("query", recording).stdout


def test_hostile_names_stay_text(write, server):
    contents = pprof([([HOSTILE], [-1], {HOSTILE: HOSTILE})], [f"{HOSTILE.replace('/', '')}/\x1b[2J"])
    type = upload(server, contents)["types"][1]["name"]
    for format in ("top", "folded", "svg", "json", "speedscope"):
        result = kernlight("query", write(contents), "--type", type, "--format", format)
        assert "alert" in result.stdout and "\x1b" not in result.stdout + result.stderr
        assert format != "svg" or "<script>" not in result.stdout
    assert "\x1b" not in kernlight("query", write("a 1\n\x1b[2J\n"), status=1).stderr


def bad_profiles():
    good = pprof([(["main", "work"], [1], {})] * 20)
    wide = (0, 0, (("f", "", 1),) * 2049)
    return [
        (b"a;b 1\r\n\r\n# note\r\nno count\r\n", 400, "at line 4: 'no count' does not end in a count"),
        (b"My profile\na;b 1\n", 400, "at line 1"),
        (b"a 1\nb 1.5\n", 400, "at line 2: '1.5' is not a whole number"),
        (b"a 1\nb 99999999999999999999\n", 400, "at line 2"),
        (b"a 1\n" * 300 + bytes(9), 400, "at line 301: there is a zero byte"),
        (b"# only this\n\n", 400, "only blank lines and comments"),
        (b"\nhello\n", 400, "at line 2, 'hello' is neither"),
        (PERF.encode() + b"Warning: it broke\n", 400, "at line 15"),
        (b"PERFILE2" + bytes(100), 415, "perf script -i"),
        (good[:-3], 400, f"as pprof, at byte {len(good) - 13}: it is cut off"),
        (good + message((2, message((1, 5), (2, 1)))), 400, f"at byte {len(good)}: a sample's location is missing"),
        (pprof([(["f"], [1, 2], {})]), 400, "one value for each sample type"),
        (pprof([(["f"], [1 << 62], {})], ["cpu/seconds"]), 400, "63 bits"),
        (b"ok 1\n" + b"f;" * 4097 + b" 1\n", 413, "at line 2: a stack is over the limit of 4096 frames on stack depth"),
        (pprof([([wide, wide], [1], {})]), 413, "stack depth"),
        (pprof([(["f"], [1], {f"k{number}": "v" for number in range(65)})]), 413, "limit of 64 labels on label count"),
        (pprof([(["f"], [1], {})] * 9, [f"t{number}/count" for number in range(65)]), 413, "64 sample types"),
    ]


def test_a_bad_profile_gets_its_place_and_cause_and_stores_nothing(write, server):
    for contents, status, words in bad_profiles():
        [line] = kernlight("query", write(contents), status=1).stderr.splitlines()
        assert words in line and "profile" in line
        assert words in upload(server, contents, status=status)["error"]
    full = pprof([(["f"], [1], {})] * 9 + [(["f"], [1], {f"k{number}": "v" for number in range(64)})])
    assert "label count" in upload(server, full, "label=one=more", 413)["error"]
    refusal = kernlight("import", write(full), "--server", server.address, "--label", "one=more", status=1)
    assert "label count" in refusal.stderr
    assert "label=KEY=VALUE" in upload(server, FOLDED.encode(), "job=a", 400)["error"]
    assert "kernlight import" in upload(server, b'{"traceEvents": []}', status=400)["error"]
    assert server.get("status")["batches"] == 0


def test_an_upload_that_expands_too_far_is_refused(server):
    start = pprof([(["f"], [1], {})] * 9)
    bomb = gzip.compress(start) + gzip.compress(bytes(1 << 20)) * 65
    assert "limit of 64 MiB on expanded size" in upload(server, bomb, status=413)["error"]
    many = gzip.compress(start + message((6, "")) * (2 << 20))
    assert "limit of 2097152 entries" in upload(server, many, status=413)["error"]
    assert server.get("status")["batches"] == 0


def test_damage_anywhere_is_an_answer_and_no_crash(server):
    rng = random.Random(1)
    stack = ["main", (1, 5, (("a", "a.go", 1), ("b", "", 2)))]
    for whole in (pprof([(stack, [1], {"k": "v"})] * 9, mappings=[(1, 9, 0, "f", "ab")]), PERF.encode()):
        for _ in range(60):
            damaged = bytearray(whole)
            damaged[rng.randrange(len(whole))] = rng.randrange(256)
            damaged += b"\xff" * (rng.random() < 0.5)
            assert server.request("POST", "/api/v1/profiles", bytes(damaged)).status in (200, 400, 413)


def test_an_upload_ends_now_unless_it_keeps_its_time_and_then_counts_once(server):
    contents = pprof([(["then"], [3], {})], time_ns=START_MS * 10**6)
    assert [upload(server, contents, "keep_time=true")["stored"] for _ in range(2)] == [True, False]
    body, headers = form(file=contents)
    upload(server, body, "label=job=a+b", headers=headers)
    assert stacks("--server", server.address) == stacks("--server", server.address, "--where", 'job="a b"')
    assert stacks("--server", server.address, "--from", START_MS // 1000) == {"then": 6}


def test_speedscope_output_fits_its_schema_and_holds_every_stack(write, tmp_path):
    batches, output = random_batches(2), tmp_path / "a.speedscope.json"
    kernlight("query", write(encode_batches(batches)), "-o", output)
    check = """
        const ajv = new (require("ajv"))(), schema = require("speedscope/dist/release/file-format-schema.json");
        ajv.validate(schema, require(process.argv[1])) || require("assert").fail(ajv.errorsText());"""
    subprocess.run(**node_command(check, output), check=True)
    file, sums = json.loads(output.read_text()), collections.Counter()
    [profile] = file["profiles"]
    for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
        sums[";".join(file["shared"]["frames"][number]["name"] for number in stack)] += weight
    expected = parse_folded(expected_folded(flatten(batches)).replace("_[k]", ""))
    assert sums == {";".join(frames): value for frames, value in expected}
    assert (profile["unit"], profile["endValue"]) == ("nanoseconds", total(expected))
