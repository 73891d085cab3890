"""The options of `kernlight profile` that concern the GPU, on the stand-in."""

from gpu_rig import LIBRARY
from harness import folded, kernlight, total
from profile_rig import ON_GPU, cpu_seconds, run, self_start, spans

MS = 10**6


def profile(standin, *arguments, **variables):
    return kernlight("profile", "--no-bpf", "-o", standin.file, *arguments, env=standin.environment(**variables))


def kernels(file):
    stacks = folded(file, "--type", "gpu")
    return {frames[-1]: total(stacks, frames[-1]) for frames, _ in stacks}


def test_a_capture_range_has_what_was_launched_in_it_and_nothing_else(standin):
    assert "warning" not in profile(standin, "--capture-range=cudaProfilerApi", *ON_GPU, "ranged").stderr
    assert kernels(standin.file) == {"kernel_inside": 30 * MS}
    assert [span["name"] for span in spans(standin.file) if span["cat"] == "kernel"] == ["kernel_inside"] * 3
    assert cpu_seconds(standin.file, "inside")
    assert not cpu_seconds(standin.file, "before") + cpu_seconds(standin.file, "after")


def test_a_self_started_range_can_start_in_the_driver_and_have_no_end(standin, tmp_path):
    variables = self_start(tmp_path, "ranged", "-c cudaProfilerApi --capture-range-end none -o out")
    run(tmp_path, standin.environment(**variables), *ON_GPU, "ranged", "driver")
    assert kernels(tmp_path / "out.klight") == {"kernel_inside": 30 * MS, "kernel_after": 30 * MS}


def test_the_calls_change_nothing_without_the_option(standin):
    profile(standin, *ON_GPU, "ranged")
    assert kernels(standin.file) == {f"kernel_{name}": 30 * MS for name in ("before", "inside", "after")}


def test_a_range_that_never_starts_says_so(standin):
    assert "never called cudaProfilerStart()" in profile(standin, "-c", "cudaProfilerApi", *ON_GPU, "graph").stderr
    assert not standin.file.exists()


def test_graphs_come_by_node_or_whole(standin):
    profile(standin, "--cuda-graph-trace", "node", *ON_GPU, "graph")
    assert kernels(standin.file) == {"first_node": 8 * MS, "second_node": 12 * MS, "plain": MS}
    assert "warning" not in profile(standin, "-f", "true", "--cuda-graph-trace=graph", *ON_GPU, "graph").stderr
    [(name, time_ns)] = [each for each in kernels(standin.file).items() if each != ("plain", MS)]
    assert name.startswith("cudaGraph_") and time_ns >= 20 * MS
    assert total(folded(standin.file, "--type", "gpu-calls"), "graph", "cudaGraphLaunch", name) == 4


def test_cuda_is_left_out_when_not_asked_for_even_if_the_library_is_there(standin):
    assert "GPU work" not in profile(standin, "-t", "osrt", *ON_GPU, "graph", CUDA_INJECTION64_PATH=str(LIBRARY)).stderr
