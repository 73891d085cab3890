"""Symbols: uploads from a pipeline and from agents, debuginfod, and what queries gain from them."""

import contextlib
import http.server
import json
import os
import random
import shutil
import struct
import subprocess
import threading
import time
import urllib.request
import zlib
from pathlib import Path

import pytest

from agent_rig import time_in, unused_address
from cpu_harness import read_until, running
from harness import encode_batches, folded, kernlight, tidy_agent, wait_for
from serving import create_token, serving
from symbol_rig import (
    SOURCES, Upload, addr2line_frames, build_id, compile_program, functions, line_of, nameless, nameless_pprof,
    post_stacks, resolved, run, section, split, stored, symbolizer_frames, upload,
)

bpf = pytest.mark.bpf
INDEXED = 'kernlight_server_symbol_uploads_total{result="indexed"}'
RECEIVED = "kernlight_server_symbol_received_bytes_total"
CHAIN = ["main", "drive", "outer", "middle", "innermost"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("program") / "inlined")


def inner_addresses(path):
    """Every address in the program's own functions but their first."""
    own = (place for name, place in functions(path).items() if not name.startswith("_") or name.startswith("_Z"))
    return [address for start, size in own for address in range(start + 1, start + size)]


@pytest.fixture(scope="module")
def stack(program):
    """Nameless frames for main's call of outer, and for an instruction of innermost."""
    truth = addr2line_frames(program, inner_addresses(program))
    names = {address: [name for name, _, _ in frames] for address, frames in truth.items()}
    call = next(a for a in truth if names[a] == CHAIN[:2] and truth[a][1][2] == line_of("calls outer"))
    leaf = next(a for a in truth if names[a] == CHAIN[2:])
    return [nameless(build_id(program), call), nameless(build_id(program), leaf)]


def names(server):
    return [name for name, _, _ in resolved(server)[1]]


@pytest.mark.parametrize("compiler, source, flags, tool", [
    ("gcc", "inlined.c", "-gdwarf-4 -gz=zlib-gnu -no-pie", addr2line_frames),
    ("gcc", "inlined.c", "-gdwarf-5 -gz=zlib -flto", symbolizer_frames),
    ("gcc", "inlined.c", "-g1 -Wl,--compress-debug-sections=zstd", addr2line_frames),
    ("clang", "inlined.c", "-gdwarf-4 -gline-tables-only", symbolizer_frames),
    ("clang", "inlined.c", "-gdwarf-5", symbolizer_frames),
    ("g++", "templates.cpp", "-gdwarf-5", symbolizer_frames),
    ("clang++", "templates.cpp", "-gdwarf-5 -gz", symbolizer_frames),
])
def test_every_address_of_a_stored_profile_reads_as_outside_tools_say(server, tmp_path, compiler, source, flags, tool):
    path = compile_program(tmp_path / "program", *flags.split(), compiler=compiler, source=source)
    addresses, identity = inner_addresses(path), build_id(path)
    truth = tool(path, addresses)
    post_stacks(server, [[nameless(identity, address), f"place {address}"] for address in addresses])
    assert upload(server, path).stdout == f"uploaded {path}: build id {identity}, names and lines\n"

    def tidy(frames):
        unknown = dict.fromkeys(["", "??"], "/srv/program")
        return [(name, os.path.normpath(unknown.get(file, file)), line) for name, file, line in frames]

    found = {addresses[place - 1]: tidy(frames[:-1]) for place, frames in resolved(server).items()}
    assert found == {address: tidy(frames) for address, frames in truth.items()}
    assert max(map(len, found.values())) >= 3


def test_every_view_gains_the_inlined_functions_and_keeps_its_total(server, program, stack):
    post_stacks(server, [stack])
    assert names(server) == [frame["name"] for frame in stack]
    upload(server, program)
    assert folded("--server", server.url) == [(CHAIN, 1)]
    top = kernlight("query", "--server", server.url, "--format", "top").stdout
    assert f"outer  (inlined.c:{line_of('calls middle')})" in top
    assert f"main  (inlined.c:{line_of('calls drive')})" in top
    assert "innermost" in kernlight("query", "--server", server.url, "--format", "svg").stdout
    assert "innermost" in json.dumps(server.get("flamegraph")) and "innermost" in json.dumps(server.get("top"))


def test_findings_name_a_line_of_the_program_and_not_of_its_library(server, program, stack):
    busy = [stack[0], {**stack[1], "file": "/srv/libwork.so"}, {"name": "[host busy]", "kind": "note"}]
    samples = [{"type": kind, "value": 5 * 10**9, "labels": {"gpu": "0"}, "stack": frames}
               for kind, frames in [("gpu-idle", busy), ("gpu-busy", []), ("gpu", [{"name": "gemm", "kind": "gpu"}])]]
    server.post(encode_batches([{"start_ms": int(time.time() * 1000) - 60000, "samples": samples}]))
    upload(server, program)
    said = kernlight("why", "--server", server.url).stdout
    assert f"inlined.c:{line_of('calls outer')}" in said and "innermost" not in said, said


def test_frames_that_are_known_already_or_not_at_all_stay_as_they_are(server, program, stack):
    identity, start = build_id(program), functions(program)["outer"][0]
    post_stacks(server, [
        [{**stack[1], "name": "alias"}],
        [{**stack[1], "name": "theirs", "file": "a.c", "line": 7}],
        [nameless(identity, start)],
        [nameless(identity, 1 << 40), nameless("../" + identity, start), nameless("ab" * 20, start)],
        [{**stack[1], "name": ""}, "nameless"],
    ])
    before = resolved(server)
    upload(server, program)
    after = resolved(server)
    assert [name for name, _, _ in after[1]] == ["alias", "middle", "innermost"]
    assert (after[2], after[4]) == (before[2], before[4])
    assert after[3] == [("outer", str(SOURCES / "inlined.c"), 0)]
    assert [name for name, _, _ in after[5]] == [*CHAIN[2:], "nameless"]


def test_a_pprof_gains_names_and_gains_nothing_twice_when_exported_and_imported(server, tmp_path, program, stack):
    path = tmp_path / "profile.pb"
    path.write_bytes(nameless_pprof(build_id(program), [frame["offset"] for frame in stack]))
    kernlight("import", path, "--server", server.url)
    upload(server, program)
    assert folded("--server", server.url) == [(CHAIN, 1)]
    path.write_bytes(server.request("GET", "/api/v1/profile?format=pprof").body)
    kernlight("import", path, "--server", server.url)
    assert folded("--server", server.url) == [(CHAIN, 2)]


def test_an_offset_in_the_file_is_found_from_a_debug_file_alone(server, tmp_path):
    path = compile_program(tmp_path / "program", "-Wl,-Ttext-segment=0x10000")
    split(path, tmp_path / "stripped", tmp_path / "debug")
    start, _ = functions(path)["outer"]
    text_address = int(run("objdump", "-hj", ".text", path).split(".text")[1].split()[1], 16)
    offset = start - text_address + section(path, ".text")[0]
    assert offset != start
    post_stacks(server, [[nameless(build_id(path), offset, mark="@")]])
    upload(server, tmp_path / "debug")
    assert names(server) == ["outer"]


def test_the_deepest_stack_keeps_its_root_and_leaf(server, program, stack):
    post_stacks(server, [["root", *[stack[1]] * 4094, "leaf"]])
    upload(server, program)
    [(frames, _)] = folded("--server", server.url)
    assert (len(frames), frames[:4], frames[-1]) == (4096, ["root", *CHAIN[2:]], "leaf")


def test_a_better_file_replaces_a_poorer_one_and_outlives_a_kill(tmp_path, program, stack):
    run("objcopy", "--strip-debug", program, tmp_path / "names")
    with serving("server", "--data-dir", tmp_path / "data") as server:
        post_stacks(server, [stack])
        assert "names only" in upload(server, tmp_path / "names").stdout
        assert names(server) == ["main", "outer"]
        assert upload(server, program).stdout.startswith("uploaded")
        assert upload(server, tmp_path / "names").stdout.startswith("present")
        server.process.kill()
    with serving("server", "--data-dir", tmp_path / "data") as server:
        assert names(server) == CHAIN
        assert upload(server, program).stdout.startswith("present") and not server.metrics()[RECEIVED]
        assert len(list((tmp_path / "data/objects/symbols/default").iterdir())) == 1
        assert server.request("DELETE", f"/api/v1/symbols?build_id={build_id(program)}").status == 200
        assert names(server) == [frame["name"] for frame in stack]


def test_a_folder_gives_a_result_for_each_program(server, tmp_path, program):
    folder = tmp_path / "out"
    split(program, tmp_path / "stripped", folder / "debug/app.dbg")
    shutil.copy(tmp_path / "stripped", folder / "app")
    compile_program(folder / "bare", "-s")
    (folder / "notes.txt").write_text("hello")
    os.mkfifo(folder / "pipe")
    results = [line.split()[:2] for line in upload(server, folder).stdout.splitlines()]
    expected = {"uploaded": "debug/app.dbg", "present": "app", "skipped": "bare"}
    assert results == [[result, f"{folder}/{name}:"] for result, name in expected.items()]

    compile_program(folder / "anonymous", "-Wl,--build-id=none")
    (folder / "cut\x1b").write_bytes(program.read_bytes()[:-200])
    reasons = {"bare": "no symbols", "notes.txt": "not an ELF", "pipe": "neither", "absent": "No such file",
               "anonymous": "--build-id", "cut\x1b": "cut short"}
    for name, reason in reasons.items():
        output = upload(server, folder / name, program, status=1).stdout
        assert reason in output and "present" in output and "\x1b" not in output
    (tmp_path / "empty").mkdir()
    assert "no ELF file" in upload(server, tmp_path / "empty", status=1).stderr


def test_a_debug_link_is_followed(server, tmp_path, program):
    split(program, tmp_path / "app", tmp_path / ".debug/app.dbg", link=True)
    upload(server, tmp_path / "app")
    assert stored(server) == {build_id(program): "lines"}


@contextlib.contextmanager
def mock(answer):
    """`answer` takes a path and a body, and gives a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def sent_file(tmp_path, *arguments):
    """What upload-symbols puts on the wire, expanded, and in how many parts."""
    parts = []

    def answer(path, body):
        parts.extend([body] if body else [])
        state = {"state": "unwanted", "quality": "lines"} if parts else {"state": "wanted", "quality": "none"}
        return 200, json.dumps(state).encode()

    with mock(answer) as url:
        kernlight("upload-symbols", *arguments, "--server", url)
    (tmp_path / "sent.zst").write_bytes(b"".join(parts))
    run("zstd", "-qdf", tmp_path / "sent.zst")
    return tmp_path / "sent", len(parts)


def test_no_code_or_data_is_sent_unless_asked(tmp_path, program):
    whole, (offset, size) = program.read_bytes(), section(program, ".text")
    sent, _ = sent_file(tmp_path, program)
    secrets = [b"must stay on the node", whole[offset:offset + 24], whole[offset + size - 24:offset + size]]
    assert all(secret in whole and secret not in sent.read_bytes() for secret in secrets)
    assert build_id(sent) == build_id(program) and "innermost" in run("readelf", "-wi", sent, stderr=subprocess.DEVNULL)
    assert sent_file(tmp_path, program, "--debuginfo-strip=false")[0].read_bytes() == whole


def test_a_file_larger_than_a_request_goes_in_parts(server, tmp_path, program):
    (tmp_path / "large").write_bytes(program.read_bytes() + random.randbytes(17 << 20))
    upload(server, tmp_path / "large", "--debuginfo-strip=false")
    assert stored(server) == {build_id(program): "lines"} and server.metrics()[RECEIVED] > 17 << 20


def test_one_of_many_gets_the_claim_and_parts_are_checked(server, program):
    data, identity = program.read_bytes(), build_id(program)
    first, *others = (Upload(server, identity) for _ in range(20))
    assert [each.offer()["state"] for each in [first, *others]] == ["wanted"] + ["busy"] * 19
    others[0].part(data, 0, len(data), status=404)
    assert "sha256" in first.part(data[:100], 0, len(data), status=400, sha256="00" * 32)["error"]
    first.part(data[100:], 100, len(data), status=400)
    assert [first.part(data[:100], 0, len(data))["received_bytes"] for _ in range(2)] == [100, 100]
    first.part(data[100:], 100, len(data) + 1, status=400)
    assert "limit" in first.part(data, 0, 5 << 30, status=413)["error"]
    assert first.offer()["received_bytes"] == 100
    first.part(data[100:], 100, len(data))
    assert first.verdict()["quality"] == "lines" and others[0].offer()["state"] == "unwanted"
    for wrong in {"build_id": "../../x"}, {"build_id": "ab" * 33}, {"quality": "best"}, {"size": -1}, {"upload": ""}:
        first.offer(status=400, **wrong)


def test_a_claim_lapses_though_its_holder_keeps_asking(tmp_path):
    with serving("server", "--data-dir", tmp_path, "--symbols-claim-timeout", "200ms") as server:
        first, second = Upload(server, "ab12"), Upload(server, "ab12")
        assert first.offer()["state"] == "wanted"
        wait_for(lambda: second.offer()["state"] == "wanted" or not first.offer(), "the claim to pass on")
        first.part(b"late", 0, 4, status=404)


def test_a_damaged_file_is_refused_once_and_does_not_keep_out_a_good_one(server, tmp_path, program, stack):
    data, identity = bytearray(program.read_bytes()), build_id(program)
    assert "not an ELF" in Upload(server, identity, size=2).send(b"junk")["problem"]
    assert "its build id is" in Upload(server, "ab12").send(data)["problem"]
    offset, size = section(program, ".debug_line")
    data[offset:offset + size] = b"\xff" * size
    verdict = Upload(server, identity).send(data)
    assert (verdict["state"], verdict["quality"]) == ("refused", "names") and "DWARF" in verdict["problem"]
    assert Upload(server, identity).offer()["state"] == "refused"
    (tmp_path / "damaged").write_bytes(data)
    assert "has only its names" in upload(server, tmp_path / "damaged", status=1).stdout
    upload(server, program)
    post_stacks(server, [stack])
    assert names(server) == CHAIN


@pytest.mark.parametrize("stated, problem", [(1 << 60, "over the limit"), (1000, "longer than stated")])
def test_a_section_that_expands_without_end_is_refused(server, tmp_path, stated, problem):
    path = compile_program(tmp_path / "program", "-gz")
    data, (offset, size) = bytearray(path.read_bytes()), section(path, ".debug_info")
    data[offset + 8:offset + size] = (struct.pack("QQ", stated, 1) + zlib.compress(bytes(1 << 20)) * 9)[:size - 8]
    assert problem in Upload(server, build_id(path)).send(data)["problem"]


def test_dwarf_that_needs_too_much_memory_leaves_its_names(server, tmp_path):
    if "libasan" in Path(f"/proc/{server.process.pid}/maps").read_text():
        pytest.skip("under AddressSanitizer a confined child has no limit on memory")
    path = compile_program(tmp_path / "program", "-gdwarf-4")
    (offset, _), data = section(path, ".debug_line"), path.read_bytes()
    length, set_address, add_row = struct.unpack_from("I", data, offset)[0], b"\0\x09\x02" + bytes(8), b"\x21"
    table = data[offset + 4:offset + 4 + length] + set_address + add_row * 5_000_000
    (tmp_path / "lines").write_bytes(struct.pack("I", len(table)) + table)
    run("objcopy", f"--update-section=.debug_line={tmp_path / 'lines'}", path)
    output = upload(server, path, status=1).stdout
    assert "has only its names" in output and "memory" in output


def test_a_damaged_index_is_dropped_and_the_query_still_answers(server, tmp_path, program, stack):
    post_stacks(server, [stack])
    upload(server, program)
    [index] = (tmp_path / "data/objects/symbols/default").iterdir()
    index.write_bytes(index.read_bytes()[:-1])
    assert names(server) == [frame["name"] for frame in stack] and "damaged" in server.log()
    assert upload(server, program).stdout.startswith("uploaded") and names(server) == CHAIN


def test_projects_keep_their_symbols_apart(tmp_path, program, stack):
    tokens = {name: create_token(tmp_path, "admin", name)["token"] for name in ("ours", "theirs")}
    (tmp_path / "token").write_text(tokens["ours"])
    with serving("server", "--data-dir", tmp_path) as server:
        upload(server, program, "--token-file", tmp_path / "token")
        assert "token" in upload(server, program, status=1).stderr
        for project, expected in ("theirs", [frame["name"] for frame in stack]), ("ours", CHAIN):
            server.token = tokens[project]
            post_stacks(server, [stack])
            assert names(server) == expected and bool(stored(server)) == (project == "ours")


def test_the_least_used_go_at_the_size_bound_and_all_go_with_age(tmp_path):
    old, idle, new = (compile_program(tmp_path / name) for name in ("old", "idle", "new"))
    with serving("server", "--data-dir", tmp_path / "data") as server:
        upload(server, old, idle)
        size = sum(entry["size_bytes"] for entry in server.get("symbols")["symbols"])
    with serving("server", "--data-dir", tmp_path / "data", "--symbols-retention-size", size + 10) as server:
        Upload(server, build_id(old)).offer()
        upload(server, new)
        assert set(stored(server)) == {build_id(old), build_id(new)}
    folder = tmp_path / "data/objects/symbols/default"
    os.utime(folder / f"{build_id(old)}.lines", (0, 0))
    with serving("server", "--data-dir", tmp_path / "data") as server:
        wait_for(lambda: os.listdir(folder) == [f"{build_id(new)}.lines"], "expiry")
        assert set(stored(server)) == {build_id(new)}


def lookups(server, result):
    return server.metrics()[f'kernlight_server_debuginfod_lookups_total{{result="{result}"}}']


@contextlib.contextmanager
def debuginfod(folder, identity):
    """It cannot be told to listen on loopback alone, so it needs `own_network`."""
    if not shutil.which("debuginfod"):
        pytest.skip("needs debuginfod")
    port = 8002

    def has_it():
        with contextlib.suppress(OSError):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{port}/buildid/{identity}/debuginfo").read()

    command = "debuginfod", "-p", port, "-d", ":memory:", "-c", 1, "-F", folder
    with running(*command, env={"PATH": os.environ["PATH"]}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(has_it, "debuginfod's scan")
        yield f"http://127.0.0.1:{port}"


def test_a_real_debuginfod_supplies_what_queries_lack(own_network, tmp_path, program, stack):
    with debuginfod(program.parent, build_id(program)) as url, mock(lambda *_: (404, b"")) as empty:
        with serving("server", "--data-dir", tmp_path, "--debuginfod-urls", f"{empty} {url}/") as server:
            post_stacks(server, [stack])
            wait_for(lambda: names(server) == CHAIN, "symbols from debuginfod")


def test_debuginfod_holds_up_no_query_and_a_miss_is_remembered(tmp_path, stack):
    asked, may_answer = [], threading.Event()

    def answer(path, _):
        asked.append(path.split("/")[2])
        may_answer.wait()
        return 404, b""

    with mock(answer) as url:
        with serving("server", "--data-dir", tmp_path, env={**os.environ, "DEBUGINFOD_URLS": url}) as server:
            post_stacks(server, [[nameless("cd34", 5)]])
            names(server)
            assert not any("debuginfod" in series for series in server.metrics())
        assert not asked
        with serving("server", "--data-dir", tmp_path, "--debuginfod-urls", url) as server:
            assert names(server) == ["program+0x5"]
            may_answer.set()
            wait_for(lambda: lookups(server, "missing") == 1, "the miss")
            names(server)
            Upload(server, "ef56", "none").offer()
            wait_for(lambda: "ef56" in asked and lookups(server, "missing") == len(asked), "the second miss")
    assert asked == ["cd34", "ef56"]


@contextlib.contextmanager
def agent(url, pid, *flags):
    flags = "--server", url, "--pid", pid, "-F", 499, "--batch-interval", "200ms", *flags
    with tidy_agent(*flags) as command, running(*command, stderr=subprocess.PIPE) as process:
        read_until(process.stderr, "sampling at")
        yield process
        process.terminate()
        assert process.wait(timeout=60) == 0


@bpf
def test_two_agents_upload_once_and_calls_get_their_own_lines(server, program):
    with running(program, 600) as process, agent(server.url, process.pid), agent(server.url, process.pid):
        wait_for(lambda: time_in(server, *CHAIN), "inlined functions")
    lines = {(name, line) for frames in resolved(server).values() for name, _, line in frames if name in CHAIN[:2]}
    assert {("main", line_of("calls drive")), ("drive", line_of("calls outer"))} <= lines
    wait_for(lambda: server.metrics()[INDEXED] == len(stored(server)), "one upload for each build id")


@bpf
def test_a_stripped_program_gains_inlined_leaves_after_it_was_profiled(server, tmp_path, program):
    split(program, tmp_path / "app", tmp_path / "elsewhere/app.debug")
    with running(tmp_path / "app", 600) as process, agent(server.url, process.pid):
        wait_for(lambda: time_in(server) > 0.2e9, "samples")
    assert build_id(program) not in stored(server) and not time_in(server, "outer")
    upload(server, tmp_path / "elsewhere")
    assert time_in(server, *CHAIN) > time_in(server) / 4


@bpf
def test_nothing_is_sent_with_uploads_off_or_for_names_that_the_agent_gives(server, tmp_path, program):
    run("objcopy", "--strip-debug", program, tmp_path / "names")
    for path, flags in (program, ["--debuginfo-upload-disable"]), (tmp_path / "names", []):
        with running(path, 600) as process, agent(server.url, process.pid, *flags):
            wait_for(lambda: time_in(server, path.name, "outer"), "samples")
        assert Upload(server, build_id(program), "none").offer()["quality"] == "none"
        assert not flags or not server.metrics()[RECEIVED]
    assert Upload(server, build_id(program), "names").offer()["state"] == "wanted"


def open_files(pid, folder):
    found = []
    for entry in os.scandir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            found += [entry.path] if os.readlink(entry).startswith(str(folder)) else []
    return found


def has_copy(pid, folder):
    copies = (subprocess.run(["zstd", "-dcf", path], capture_output=True) for path in open_files(pid, folder))
    return any(not copy.returncode and b"innermost" in copy.stdout for copy in copies)


@bpf
def test_a_container_that_ended_during_an_outage_still_gets_its_debug_file_sent(tmp_path):
    path = compile_program(tmp_path / "program", "-static")
    identity, root, copies = build_id(path), tmp_path / "root", tmp_path / "copies"
    copies.mkdir()
    split(path, tmp_path / "contained", root / "real.debug")
    shutil.move(tmp_path / "contained", root)
    link = root / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to("/real.debug")
    script = f"read go; exec chroot {root} /contained 600"
    with unused_address() as address, running("sh", "-c", script, stdin=subprocess.PIPE) as process:
        with agent(address, process.pid, "--debuginfo-temp-dir", copies) as sender:
            process.stdin.close()
            wait_for(lambda: has_copy(sender.pid, copies), "a stripped copy")
            process.kill()
            process.wait()
            wait_for(lambda: not open_files(sender.pid, root / "real.debug"), "the debug file to be closed")
            shutil.rmtree(root)
            assert not os.listdir(copies)
            with serving("server", "--data-dir", tmp_path / "data", listen=address) as server:
                wait_for(lambda: time_in(server, *CHAIN), "inlined functions")
