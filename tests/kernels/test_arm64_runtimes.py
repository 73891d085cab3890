"""Go, Java and Node.js on arm64, held to the checks of x86-64. One boot records what the selected tests need."""

import base64
import os
import re
import shutil

import pytest

import go_cases
import java_cases
import node_cases
from arm_rig import add_packages, boot, make_root
from cpu_harness import HZ
from harness import conda_env, folded

# Debian 13 has Node.js 20, and `sid` a later one.
SUITE = os.environ.get("KERNLIGHT_TEST_ARM_SUITE", "trixie")
KERNEL = os.environ.get("KERNLIGHT_TEST_ARM_KERNEL", "6.1")
GO_PACKAGES = {"go": "go-nocgo", "go1.18": "go-nocgo=1.18"}
COMPILER = "aarch64-linux-gnu-gcc"
JAVA_SUITES = {11: "bullseye", 17: "bookworm", 21: "trixie", 25: "trixie"}
# Node.js 20 has no Maglev, and later ones, stripped as Debian's are, have no lines in Sparkplug's frames.
NODE_TIERS = ["ignition", "sparkplug" if SUITE == "trixie" else "maglev", "turbofan"]


def go_runs(root, version):
    go = "go" if version == "debian" else conda_env(version, GO_PACKAGES[version]) / "bin/go"
    go_cases.build(go, root / f"{version}-stripped", "-ldflags=-s -w", GOARCH="arm64")
    go_cases.build(go, root / f"{version}-with-c", "-buildmode=pie", "-ldflags=-w", GOARCH="arm64", CGO_ENABLED="1",
                   CC=COMPILER)
    return {version: [f"/{version}-stripped", *go_cases.CASES],
            f"{version}-with-c": [f"/{version}-with-c", *go_cases.CASES_WITH_C]}


def java_runs(root, version):
    add_packages(root, JAVA_SUITES[version], f"openjdk-{version}-jre-headless")
    if not (root / "classes").exists():
        java_cases.build(root / "classes", COMPILER)
    return {version: [f"/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java", "-cp", "/classes",
                      "-Djava.library.path=/classes", "Calls", *java_cases.cases(version)]}


def node_runs(root, run):
    shutil.copy(node_cases.SOURCE, root)
    if run == "churn":
        return {run: ["/usr/bin/node", *node_cases.CHURN_FLAGS, "/node.js", 0.5, "churn", "workers"]}
    # Lines cannot be read once the process has ended, so the case that needs none comes last.
    return {run: ["/usr/bin/node", *node_cases.TIERS[run], "/node.js", 0.4, "callers", "native"]}


@pytest.fixture(scope="module")
def recording(request, tmp_path_factory):
    """The folder of out.klight, and a selector for each run in it."""
    folder = tmp_path_factory.mktemp("arm64")
    root = make_root(folder, SUITE, "nodejs")
    wanted = dict.fromkeys((item.cls.runs, item.callspec.params["version"]) for item in request.session.items
                           if item.module is request.module)
    runs = {name: command for make, version in wanted for name, command in make(root, version).items()}
    (root / "runs").write_text("".join(f"sh -c 'echo RUN {name} $$; exec {' '.join(map(str, command))}'; sleep 1\n"
                                       for name, command in runs.items()))
    output = boot(root, KERNEL, f"kernlight record -F {HZ} -o /out.klight -- sh /runs; echo BEGIN; base64 /out.klight; "
                  "echo END", ns_per_instruction=1)
    shutil.rmtree(root)
    (folder / "out.klight").write_bytes(base64.b64decode(output.split("BEGIN\n", 1)[1].rsplit("END\n", 1)[0]))
    return folder, {name: f'{{pid="{pid}"}}' for name, pid in re.findall(r"^RUN (\S+) (\d+)$", output, re.M)}


@pytest.fixture
def folder(recording, version, monkeypatch):
    """Every query then sees this run alone."""
    folder, selectors = recording
    monkeypatch.setenv("KERNLIGHT_WHERE", selectors[str(version)])
    return folder


@pytest.fixture
def stacks(folder):
    return folded(folder / "out.klight")


@pytest.mark.parametrize("version", ["debian", *GO_PACKAGES])
class TestGo(go_cases.GoChecks):
    runs = staticmethod(go_runs)

    @pytest.fixture
    def stacks_with_c(self, recording, version):
        folder, selectors = recording
        return folded(folder / "out.klight", "--where", selectors[f"{version}-with-c"])


@pytest.mark.parametrize("version", JAVA_SUITES)
class TestJava(java_cases.JavaChecks):
    runs = staticmethod(java_runs)


class TestNode:
    runs = staticmethod(node_runs)

    @pytest.mark.parametrize("version", NODE_TIERS)
    def test_two_callers_come_out_three_to_one_on_their_lines(self, stacks, folder):
        node_cases.assert_callers(stacks, folder, "/node.js")

    @pytest.mark.parametrize("version", NODE_TIERS[1:2])
    def test_native_and_kernel_frames_stand_among_javascripts(self, stacks):
        """Debian strips the names of V8's builtins."""
        node_cases.assert_native(stacks, sort=())

    @pytest.mark.parametrize("version", ["churn"])
    def test_names_stay_right_while_code_is_moved_and_its_addresses_reused(self, stacks, folder):
        node_cases.assert_churn(stacks, folder)
