import csv
import json
import shlex
import subprocess

import numpy as np
import pytest

from shark.bench import stats
from shark.errors import StageError
from shark.runs.record import read_run
from shark.toolchain import runner
from tests.programs import X, binary, matmuls, rotation


@pytest.mark.slow
def test_each_engine_runs_in_six_processes_and_fills_the_csv(suite):
    suite.modules = None
    suite.entry("=cmd|x", inputs=[X], cells={"notes": "+1", "tags": "a b"})
    suite.entry("wrong", goldens=[3 * X])
    calls = suite.spy("iree-benchmark-module")
    words = ["--num_iterations=64", "--num-warmup-iterations=2", "--enable_tf32", "-k", "static"]
    ran = suite.test("--benchmark", *words)
    assert ran.status == 1 and not ran.result("wrong")["timings"]
    result = ran.result("=cmd|x")
    missing, python, native = result["timings"]
    assert missing["note"] == "missing: the row has no source" and missing["median"] is None
    for timing in (python, native):
        assert [len(each) for each in timing["samples"]] == [11, 11, 11, 11, 10, 10]
        assert timing["interval"][0] <= timing["median"] <= timing["interval"][1]
        assert timing["p95"] and timing["peak_bytes"]
    module, *_ = [x for x in shlex.split(result["commands"][1]) if x.startswith("--module")]
    assert len(calls()) == 6 and all(module in call for call in calls())
    assert "--benchmark_repetitions=13" in calls()[0]
    order = ["python" if "worker" in command else "c" for command in result["commands"][2:]]
    assert all(set(order[n : n + 2]) == {"python", "c"} for n in range(0, 12, 2))

    with (ran.folder / "bench_results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:14] == [
        *("model", "engine", "dialect", "device", "shape_type", "data_type", "iter/sec"),
        *("ms/iter", "vs. PyTorch/TF", "iterations", "param_count", "tags", "notes", "datetime"),
    ]
    assert [row["engine"] for row in rows] == ["torch", "shark_python", "shark_iree_c"]
    assert (rows[2]["model"], rows[2]["notes"], rows[2]["iterations"]) == ("'=cmd|x", "'+1", "64")
    assert float(rows[2]["ms/iter"]) == pytest.approx(native["median"] * 1e3, rel=1e-5)
    assert "--enable_tf32 has no effect" in ran.output
    phases = result["compile"]["phases"]
    assert len(phases) == 6 and result["compile"]["slowest_passes"]
    assert sum(phases.values()) == pytest.approx(result["compile"]["seconds"], abs=0.05)


@pytest.mark.parametrize(("value", "unit"), [(36123, "ns"), (36.123, "us"), (0.036123, "ms")])
def test_the_tools_unit_is_honoured(value, unit):
    run = {"run_type": "iteration", "real_time": value, "time_unit": unit}
    report = json.dumps({"benchmarks": [run, {**run, "run_type": "aggregate"}]})
    assert runner.parse_samples(report) == [pytest.approx(36.123e-6)]
    with pytest.raises(StageError, match="unfinished"):
        runner.parse_samples(report[:30])


def test_only_the_default_counts_have_a_budget():
    default, given = stats.plans(None, None), stats.plans(3, 100)
    assert sum(plan.iterations for plan in default) == 100
    assert (default[0].counts(0.001), default[0].counts(60)) == ((5, 17), (1, 1))
    assert given[0].counts(60) == (3, 17)


def test_noise_is_judged_between_processes():
    steady = stats.summarise("e", [[1.0, 1.0, 9.0]] * 6)
    shifting = stats.summarise("e", [[1.0]] * 5 + [[1.5]])
    assert (steady.noisy, steady.p95, shifting.noisy) == (False, None, True)
    assert (shifting.median, shifting.interval) == (1.0, (1.0, 1.5))


def test_a_crash_while_timing_is_red_whatever_the_marks(suite):
    suite.entry("m", cells={"xfail_cpu": "True"})
    suite.wrap("iree-benchmark-module", "printf '{\"bench'; kill -SEGV $$")
    result = suite.case("m", "--benchmark", "--num_iterations=1")
    assert (result.outcome, result.stage) == ("failed", "benchmark") and "SIGSEGV" in result.message


@pytest.mark.slow
def test_nothing_else_runs_while_a_case_is_timed(suite):
    for name in "abcd":
        suite.entry(name)
    for tool in ("iree-compile", "iree-run-module", "iree-benchmark-module"):
        suite.wrap(tool, f'echo +{tool} >> log; sleep 0.2; "$REAL" "$@"; echo -{tool} >> log')
    counts = ["--num_iterations=1", "--num_warmup_iterations=0"]
    assert suite.test("-n4", "-k", "static", "--benchmark", *counts).status == 0
    running, together = [], []
    for event in (suite.root / "log").read_text().split():
        running.append(event[1:]) if event[0] == "+" else running.remove(event[1:])
        together.append(list(running))
    timed = [each for each in together if "iree-benchmark-module" in each]
    assert timed == [["iree-benchmark-module"]] * 4


def chain(count):
    """`count` products of different shapes, so that no two dispatches are merged."""
    lines, matrix = [], np.ones((1, 8), np.float32)
    for n in range(count):
        a, b, c = (f"tensor<{x}xf32>" for x in (f"1x{8 + n}", f"{8 + n}x{9 + n}", f"1x{9 + n}"))
        weights = np.random.default_rng(n).random((8 + n, 9 + n), np.float32) / 6
        matrix = matrix @ weights
        lines += [
            f'%w{n} = arith.constant dense<"0x{weights.tobytes().hex()}"> : {b}',
            f"%z{n} = arith.constant dense<0.0> : {c}",
            f"%x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {a}, {b}) outs(%z{n} : {c}) -> {c}",
        ]
    head = f"func.func @forward(%x0: tensor<1x8xf32>) -> {c} {{"
    text = "\n".join([head, *lines, f"return %x{count} : {c}", "}"])
    return text, [np.ones((1, 8), np.float32)], [matrix]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_profile_counts_calls_and_names_source_lines(suite, request, device):
    if device == "vulkan":
        request.getfixturevalue("vulkan")
    x = rotation(32)
    suite.entry("m", matmuls(32, 4), [x], [np.linalg.matrix_power(x, 5)])
    ran = suite.test("--dispatch_benchmarks=All", f"--device={device}", "-k", f"static_{device}")
    profile = read_run(ran.folder)[1][0].profile
    assert profile.method == "profile" and sum(x.calls for x in profile.dispatches) == 4
    assert sum(x.share for x in profile.dispatches) == pytest.approx(1)
    assert profile.dispatches[0].layers[0].startswith("static.mlir:")
    folder = suite.root / "temp_dispatch_benchmarks" / f"m_torch_static_{device}"
    assert (
        profile.dispatches[0].name in (folder / "ordered-dispatches.txt").read_text().split("\n")[2]
    )
    assert json.loads((folder / "ordered-dispatches.json").read_text())["format"] == 1


def test_a_dynamic_case_has_a_profile(suite):
    suite.entry("m", dynamic=binary(kind="?xf32"))
    [only] = suite.case("m", "--dispatch_benchmarks=All", shape="dynamic").profile.dispatches
    assert only.calls == 1 and only.seconds > 0


@pytest.mark.slow
def test_dispatch_1_is_not_dispatch_10_and_is_built_with_the_models_flags(suite):
    flag = "--iree-llvmcpu-loop-unrolling"
    suite.entry("m", *chain(12), cells={"flags": flag})
    result = suite.case("m", "--dispatch_benchmarks=1 99", "--dispatch_benchmarks_dir=a b")
    assert [each.number for each in result.profile.dispatches] == [1]
    assert "has no dispatch 99" in result.warnings[0]
    [folder] = (suite.root / "a b").glob("*/dispatch_*")
    assert flag in (folder / "rerun.sh").read_text()
    assert "dispatch_1_" in (folder / "source.mlir").read_text()
    rerun = subprocess.run([folder / "rerun.sh"], capture_output=True, text=True, check=True)
    assert rerun.stdout.count("BM_") == 1 and "dispatch_1_" in rerun.stdout


POOL = """func.func @forward(%x: tensor<1x9x9x8xf32>) -> tensor<4x4x1x8xf32> {
  %low = arith.constant dense<0xFF800000> : tensor<1x8x4x4xf32>
  %window = tensor.empty() : tensor<3x3xf32>
  %nchw = tensor.empty() : tensor<1x8x9x9xf32>
  %0 = linalg.transpose ins(%x : tensor<1x9x9x8xf32>) outs(%nchw : tensor<1x8x9x9xf32>)
    permutation = [0, 3, 1, 2]
  %1 = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>}
    ins(%0, %window : tensor<1x8x9x9xf32>, tensor<3x3xf32>)
    outs(%low : tensor<1x8x4x4xf32>) -> tensor<1x8x4x4xf32>
  %hwnc = tensor.empty() : tensor<4x4x1x8xf32>
  %2 = linalg.transpose ins(%1 : tensor<1x8x4x4xf32>) outs(%hwnc : tensor<4x4x1x8xf32>)
    permutation = [2, 3, 0, 1]
  return %2 : tensor<4x4x1x8xf32>
}"""


def test_a_standalone_benchmark_is_not_configured_a_second_time(suite):
    x, pooled = np.ones((1, 9, 9, 8), np.float32), np.ones((4, 4, 1, 8), np.float32)
    suite.entry("m", POOL, [x], [pooled])
    [only] = suite.case("m", "--dispatch_benchmarks=0").profile.dispatches
    assert "benchmark.vmfb" in only.command


def test_a_dispatch_that_does_not_build_alone_is_a_warning(suite):
    suite.entry("m")
    suite.wrap("iree-profile", "exit 1")
    refuse = 'case $1 in *benchmark.mlir) echo "x: error: no" >&2; exit 1;; esac; exec "$REAL" "$@"'
    suite.wrap("iree-compile", refuse)
    result = suite.case("m", "--dispatch_benchmarks=0")
    assert not result.red
    assert "left out 1" in result.warnings[1] and "does not build alone" in result.warnings[2]


@pytest.mark.slow
def test_without_a_profile_each_dispatch_is_timed_alone(suite):
    x = rotation(32)
    suite.entry("m", matmuls(32, 4), [x], [np.linalg.matrix_power(x, 5)])
    suite.wrap("iree-profile", "exit 1")
    result = suite.case("m", "--dispatch_benchmarks=All")
    assert result.profile.method == "standalone" and "timed alone" in result.warnings[0]
    assert sum(each.calls for each in result.profile.dispatches) == 4


# The real tool, asked for a kind of profile that its driver lacks. CUDA, HIP and Metal lack all.
UNIMPLEMENTED = (
    "for a; do shift; case $a in --device_profiling_mode=*) "
    'a=--device_profiling_mode=executable-traces;; esac; set -- "$@" "$a"; done; exec "$REAL" "$@"'
)
CUDA_SAYS = "cuda_device.c:1110: UNIMPLEMENTED; CUDA HAL-native profiling is not implemented"


def when_profiling(script):
    return f'case "$*" in *--device_profiling_mode*) {script};; esac; exec "$REAL" "$@"'


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        UNIMPLEMENTED,
        when_profiling(f"echo '{CUDA_SAYS}' >&2; exit 1"),
        when_profiling(f"echo '{CUDA_SAYS}' >&2; kill -ABRT $$"),  # as IREE 3.12 ends
    ],
    ids=["real", "cuda", "cuda 3.12"],
)
def test_a_driver_that_cannot_profile_is_healthy(suite, script):
    suite.entry("m")
    suite.wrap("iree-benchmark-module", script)
    result = suite.case("m", "--dispatch_benchmarks=All")
    assert result.profile.method == "standalone" and result.profile.dispatches[0].seconds > 0
    ran = suite.shark("doctor")
    assert ran.status == 0 and not (suite.root / "shark_doctor").exists(), ran.output


@pytest.mark.parametrize("fault", ["kill -ABRT $$", "echo 'INTERNAL; it broke' >&2; exit 1"])
def test_any_other_fault_in_a_profile_is_red(suite, fault):
    suite.entry("m")
    suite.wrap("iree-benchmark-module", when_profiling(fault))
    result = suite.case("m", "--dispatch_benchmarks=All")
    assert (result.outcome, result.stage) == ("failed", "benchmark")


@pytest.mark.slow
def test_only_the_suites_own_dispatch_files_are_replaced(suite):
    suite.entry("m")
    folder = suite.root / "out/m_torch_static_cpu"
    mine = [folder / "dispatch_0/notes.txt", folder / "dispatch_7/source.mlir"]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")

    def run(chosen):
        return suite.case("m", f"--dispatch_benchmarks={chosen}", "--dispatch_benchmarks_dir=out")

    assert not run(0).red and not run(0).red and (folder / "dispatch_0/rerun.sh").exists()
    assert not run("All").red and sorted(folder.glob("*/*")) == mine
    (script := folder / "dispatch_0/rerun.sh").write_text("mine")
    assert run(0).cause == "setup"
    assert [path.read_text() for path in (*mine, script)] == ["mine"] * 3


@pytest.mark.slow
def test_doctor_replaces_only_its_own_report(suite):
    suite.wrap("iree-run-module", 'case "$*" in *dump_devices*) exit 0;; esac; kill -SEGV $$')
    assert [suite.shark("doctor", "-o", "own").status for _ in range(2)] == [1, 1]
    (mine := suite.root / "cpu.txt").write_text("mine")
    ran = suite.shark("doctor", "-o", ".")
    assert "SIGSEGV" in ran.output and "is not the suite's" in ran.output
    assert mine.read_text() == "mine"


def test_dispatches_that_the_installed_bindings_cannot_read_are_still_timed(suite):
    suite.entry("m")
    suite.case("m")
    [source] = suite.cache.glob("modules/*/*/dispatches/*.mlir")
    source.write_text(source.read_text().replace("ordinal", "a_later_syntax"))
    result = suite.case("m", "--dispatch_benchmarks=All")
    [only] = result.profile.dispatches
    assert only.seconds > 0 and not only.layers and "cannot read" in result.warnings[0]
