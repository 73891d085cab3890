"""The machine's Node.js, and conda-forge's newest. KERNLIGHT_TEST_NODES="22 24" runs other versions from there."""

import os
import subprocess

import pytest

import node_clients
from cpu_harness import assert_whole, can_make_container, having, weight, with_bpf
from harness import conda_env, folded, total
from node_cases import CHURN_FLAGS, SOURCE, TIERS, UNKNOWN, assert_callers, assert_churn, assert_native, with_lines
from runtime_cases import RATIO_HZ, assert_mostly_under, record_on_one_cpu

pytestmark = [pytest.mark.bpf, pytest.mark.clocked]


def machines_node():
    asked = subprocess.run("node -p 'parseInt(process.versions.node) >= 20 && process.execPath'", shell=True,
                           capture_output=True, text=True).stdout.strip()
    if not asked.startswith("/"):
        pytest.skip("needs Node.js 20 or later")
    return asked


@pytest.fixture(scope="module", params=os.environ.get("KERNLIGHT_TEST_NODES", "machine 26").split())
def node(request):
    if request.param == "machine":
        return machines_node()
    return conda_env(f"node{request.param}", f"nodejs={request.param}") / "bin/node"


def major(node):
    return int(subprocess.check_output([node, "--version"])[1:3])


@pytest.mark.parametrize("tier", TIERS)
def test_two_callers_come_out_three_to_one_on_their_lines(node, tier, tmp_path):
    """The later tiers inline `mix`."""
    if tier == "maglev" and major(node) == 20:
        pytest.skip("Node.js 20 has no Maglev")
    assert_callers(record_on_one_cpu(tmp_path, node, *TIERS[tier], SOURCE, 0.4, "callers"), tmp_path)


def test_node_24s_maglev_has_inlined_callers_though_it_records_no_positions(tmp_path):
    node = conda_env("node24", "nodejs=24") / "bin/node"
    assert_callers(record_on_one_cpu(tmp_path, node, *TIERS["maglev"], SOURCE, 0.4, "callers"), tmp_path)


@pytest.mark.skipif(not can_make_container(), reason="needs to make namespaces")
def test_a_container_whose_node_has_no_path(tmp_path):
    """V8 cannot then map its builtins beside its generated code, and copies them there, as on some overlays."""
    node = machines_node()
    script = f"exec 3<{node}; mount --bind /dev/null {node}; exec /proc/self/fd/3 --max-opt=0 {SOURCE} 0.4 callers"
    assert_callers(record_on_one_cpu(tmp_path, "unshare", "--pid", "--mount", "--fork", "sh", "-c", script), tmp_path)


def test_native_and_kernel_frames_stand_among_javascripts(node, tmp_path):
    assert_native(record_on_one_cpu(tmp_path, node, SOURCE, 0.2, "native"))


def test_names_stay_right_while_code_is_moved_and_its_addresses_reused(node, tmp_path):
    assert_churn(record_on_one_cpu(tmp_path, node, *CHURN_FLAGS, SOURCE, 0.5, "churn", "workers"), tmp_path)


def test_tsc(node, tmp_path):
    (tmp_path / "a.ts").write_text("export const sizes = [1, 2].map((size) => `${size}`);")
    tsc = node_clients.packages() / "typescript/bin/tsc"
    stacks = record_on_one_cpu(tmp_path, node, tsc, "--noEmit", "--lib", "es2020", "a.ts", hz=997, cwd=tmp_path)
    assert_mostly_under(stacks, "checkSourceFile", ["_start", "executeCommandLine", "checkSourceFile"])
    assert weight(having(stacks, UNKNOWN)) < 0.1 * weight(stacks)
    assert_whole(stacks, 0.95)
    # The script is 6 MB long, and declares each function on a line of its own.
    [(file, line), *_] = [frame[1:] for _, stack in with_lines(tmp_path) for frame in stack
                          if frame[0] == "checkSourceFile" and frame[2] and frame != stack[-1]]
    with open(file) as script:
        above = script.read().split("\n")[:line]
    assert "function checkSourceFile(" in [text for text in above if text.startswith("  function ")][-1]


def test_an_unknown_v8_keeps_its_native_frames_and_says_so_once(tmp_path):
    source = r'''int major asm("_ZN2v88internal7Version6major_E") = 99; asm(".text; .skip 9000000");
        int main(void) { for (volatile int i = 0; i < 50000000; i++); }'''
    subprocess.run(["gcc", "-xc", "-rdynamic", "-o", tmp_path / "node", "-"], input=source, text=True, check=True)
    result = with_bpf(tmp_path, "-F", RATIO_HZ, "--", tmp_path / "node")
    assert " 1 processes are shown without Node.js frames" in result.stderr
    assert total(folded(tmp_path / "out.klight"), "_start", "main")
