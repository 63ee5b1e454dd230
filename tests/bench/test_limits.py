"""max_latency and max_memory. The tool is real, and the times that it reports are planted."""

import csv
import dataclasses
import os

import numpy as np
import pytest

from shark.bench import crowding, limits, stats
from shark.report import terminal
from shark.runs.record import read_run
from shark.schema.cells import Latency
from shark.schema.result import Timing
from tests.boards import board  # noqa: F401
from tests.programs import X, binary
from tests.suite import linux_only, needs_framework

REAL_WATCH = crowding.watch


@pytest.fixture(autouse=True)
def idle_and_brief(monkeypatch):
    monkeypatch.setattr(crowding, "watch", lambda _: lambda: 0.0)
    monkeypatch.setattr(stats, "LEAST_WARMUP_S", 0.001)


def plant(suite, milliseconds):
    """An awk expression of `call` and `process`, which count from 1, and of the tool's `flags`."""
    program = (
        f'/"real_time":/ {{ call++; $0 = "\\"real_time\\": " ({milliseconds}) "," }} '
        '/"time_unit":/ { sub(/"[nu]s"/, "\\"ms\\"") } 1'
    )
    variables = '-v process="$(wc -l < started)" -v flags="$*"'
    suite.wrap(
        "iree-benchmark-module", f"""echo >> started; "$REAL" "$@" | awk {variables} '{program}'"""
    )


def verdicts(result):
    return [each.verdict for each in result.limits]


@pytest.mark.slow
def test_the_median_is_held_to_its_limit_without_benchmark(suite):
    plant(suite, "call == 1 ? 90 : 10")
    suite.entry("m", cells={"max_latency": "11ms"})
    result = suite.case("m")
    assert (result.outcome, result.reached, verdicts(result)) == ("passed", "benchmark", ["within"])
    assert "within max_latency=11ms: the median of 100 calls is 10 ms" in terminal.success(result)
    [timing] = result.timings
    assert (timing.median, timing.first_call) == pytest.approx((0.01, 0.09))

    suite.row("m", max_latency="9ms", xfail_cpu="True")
    result = suite.case("m")
    assert (result.outcome, result.stage, result.cause) == ("failed", "benchmark", "error")
    assert "over max_latency=9ms" in result.message and "shark tune m" in result.message
    assert result.timings[0].median == pytest.approx(0.01)


@pytest.mark.parametrize(("every", "verdict"), [(25, "over"), (1000, "within")])
def test_a_percentile_gets_its_calls_and_sees_a_rare_slow_one(suite, every, verdict):
    plant(suite, f"call % {every} ? 10 : 40")
    suite.entry("m", cells={"max_latency": "p99:25ms"})
    result = suite.case("m")
    assert verdicts(result) == [verdict] and result.red == (verdict == "over")
    assert "p99 of 600 calls" in result.limits[0].detail


def test_a_timing_that_cannot_tell_is_red_and_is_not_irees_fault(suite):
    plant(suite, "process % 2 ? 9 : 11")
    suite.entry("m", cells={"max_latency": "10ms"})
    result = suite.case("m")
    assert (result.outcome, result.stage, result.cause) == ("failed", "benchmark", "machine")
    assert "may be from 9 to 11 ms" in result.message and "not IREE" in terminal.failure(result)
    assert len(result.timings[0].samples) == 24


def test_one_slow_process_is_outvoted_by_further_ones(suite):
    plant(suite, "process == 3 ? 30 : 9")
    suite.entry("m", cells={"max_latency": "10ms"})
    result = suite.case("m")
    assert result.outcome == "passed" and len(result.timings[0].samples) == 12


def test_calls_that_cannot_fit_in_the_deadline_are_not_begun(suite):
    plant(suite, 1000)
    suite.entry("m", cells={"max_latency": "p99:2s", "timeout": "300"})
    result = suite.case("m")
    assert result.cause == "setup" and "needs 600 calls" in result.message
    suite.row("m", max_latency="p99:500ms", timeout="300")  # a few calls show this much
    assert verdicts(suite.case("m")) == ["over"]


def judged(limit, samples, taken=0.0):
    return limits.judge_latency(limit, stats.summarise("e", samples), taken).verdict


def test_few_calls_or_one_bad_moment_decide_nothing():
    p99, quick = Latency(2, 99), [1.0] * 100
    assert judged(p99, [quick] * 6) == "within"
    assert judged(p99, [quick[:17]] * 6) == "undecided"
    assert judged(p99, [quick] * 5 + [[3.0] * 100]) == "undecided"
    assert judged(p99, [quick] * 23 + [[3.0] * 100]) == "undecided"
    assert judged(Latency(2), [quick] * 5) == "undecided"


def test_other_programs_load_is_not_blamed_on_iree():
    slowed = [[3.0] * 17] * 6
    assert [judged(Latency(2), slowed, taken) for taken in (0, 0.5)] == ["over", "undecided"]
    assert (judged(Latency(1), slowed, 0.5), judged(Latency(3), slowed, 0.5)) == ("over", "within")


@linux_only
def test_only_other_programs_count_as_load(monkeypatch):
    cpus = os.sched_getaffinity(0)
    ticks = "cpu0 700 0 100 9000 50 0 0 200 0 0"
    with monkeypatch.context() as patch:
        patch.setattr(crowding.Path, "read_text", lambda _: f"cpu 1 1 1 1\n{ticks}\ncpu9 5 5 5 5")
        patch.setattr(os, "times", lambda: (1, 1, 2, 2, 77))
        assert crowding._others_seconds({0}) == pytest.approx(1000 / os.sysconf("SC_CLK_TCK") - 6)
    assert 0 <= REAL_WATCH(len(cpus))() < 1


# x + x, by way of a buffer of 8 MB for each of its values.
HUNGRY = """!wide = tensor<?x2097152xf32>
func.func @forward(%x: tensor<?xf32>) -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %n = tensor.dim %x, %first : tensor<?xf32>
  %empty = tensor.empty(%n) : !wide
  %wide = flow.dispatch.region -> (!wide{%n}) {
    %0 = linalg.broadcast ins(%x : tensor<?xf32>) outs(%empty : !wide) dimensions = [1]
    flow.return %0 : !wide
  }
  %column = tensor.extract_slice %wide[0, 5] [%n, 1] [1, 1] : !wide to tensor<?xf32>
  %y = arith.addf %column, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


def with_sizes(suite, mlir, sizes, **cells):
    """Its static case runs at each of the sizes."""
    inputs = [np.ones(size, np.float32) for size in sizes]
    suite.entry("m", mlir, sets=[([x], [2 * x]) for x in inputs], cells=cells)


@linux_only
@pytest.mark.slow
def test_memory_is_held_at_the_largest_size_and_transients_are_measured(suite):
    with_sizes(suite, HUNGRY, [1, 7, 3], max_memory="50M")
    result = suite.case("m")
    assert (result.stage, result.cause, verdicts(result)) == (
        "benchmark",
        "error",
        ["within", "over"],
    )
    assert "over max_memory=50M at f32[7]" in result.message
    measured = [each.transient_bytes for each in (*result.timings, *result.largest)]
    assert measured == pytest.approx([8 << 20, 7 * (8 << 20)], rel=0.01)
    assert result.compile.transient_bytes is None
    assert "8.39 MB at f32[1], 58.7 MB at f32[7]" in terminal.compile_costs([result])
    assert result.timings[0].load_seconds > 0
    suite.row("m", max_memory="1G")
    assert suite.case("m").outcome == "passed"


def test_memory_that_is_not_known_is_not_green():
    assert limits.judge_memory(10**9, Timing("e")).verdict == "undecided"


def test_latency_is_held_at_the_largest_size(suite):
    plant(suite, "flags ~ /=9xf32/ ? 30 : 10")
    with_sizes(suite, binary(kind="?xf32"), [4, 9, 1], max_latency="20ms")
    assert verdicts(suite.case("m")) == ["within", "over"]
    suite.row("m", max_latency="31ms")
    assert verdicts(suite.case("m")) == ["within", "within"]


@needs_framework("onnx")
@pytest.mark.slow
def test_the_largest_size_has_every_dimension_at_its_end(suite):
    import onnx

    text = """<ir_version: 9, opset_import: ["" : 17]>
        g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }"""
    onnx.save(onnx.parser.parse_model(text), suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", inputs="a=2/1..700 b=3/1..900")
    plant(suite, "flags ~ /=700x900xf32/ ? 30 : 10")
    words = ["--benchmark", "--engines=shark_iree_c", "--num_iterations=2", "-k", "dynamic"]
    ran = suite.test(*words)
    [result] = read_run(ran.folder).results
    assert [(x.inputs, x.median) for x in result.largest] == [("a=700 b=900", 0.03)]
    with (ran.folder / "bench_results.csv").open() as file:
        [row] = csv.DictReader(file)
    assert (row["ms/iter"], row["largest"], row["largest_ms"]) == ("10", "a=700 b=900", "30")


def test_a_limit_is_named_as_unchecked_where_nothing_is_timed(suite, monkeypatch):
    suite.entry("m", cells={"max_latency": "0.001us", "max_memory": "1k"})
    compiled = suite.case("m", "--compile_only")
    monkeypatch.setattr("shark.toolchain.launch.Runner.untimed", "it is emulated by QEMU")
    emulated = suite.case("m")
    for result, why in ((compiled, "it was not run"), (emulated, "it is emulated by QEMU")):
        assert not result.red and not result.timings and verdicts(result) == ["unchecked"] * 2
        assert f"max_memory=0.001M is unchecked on cpu: {why}" in result.warnings
    assert terminal.verdict(emulated) == "pass, limits unchecked"


def test_a_wrong_answer_is_never_timed(suite):
    suite.entry("m", goldens=[3 * X], cells={"max_latency": "1s"})
    result = suite.case("m")
    assert result.stage == "compare" and not result.timings and not result.limits


@pytest.mark.long
@pytest.mark.slow
def test_nothing_else_runs_while_a_limit_is_timed(suite):
    for name in "abc":
        suite.entry(name, cells={"max_latency": "60s"} if name == "a" else {})
    for tool, pause in (("iree-compile", 0.5), ("iree-benchmark-module", 0)):
        suite.wrap(tool, f'echo +{tool} >> log; sleep {pause}; "$REAL" "$@"; echo -{tool} >> log')
    assert suite.test("-n2", "-k", "static").status == 0
    running, timed = [], []
    for event in (suite.root / "log").read_text().split():
        running.append(event[1:]) if event[0] == "+" else running.remove(event[1:])
        timed += [list(running)] if "iree-benchmark-module" in running else []
    assert timed and all(each == ["iree-benchmark-module"] for each in timed)


def test_the_table_gives_the_ratio_to_the_fastest_engine_and_what_to_try(suite):
    suite.entry("m")
    medians = {"torch": 8, "shark_iree_c": 4, "onnxruntime": 1, "wrong": 0.1}
    timings = [stats.summarise(x, [[y]], comparable=x != "wrong") for x, y in medians.items()]
    text = terminal.timings([dataclasses.replace(suite.case("m"), timings=tuple(timings))])
    assert text.splitlines()[2].split()[2:5] == ["2.00x", "0.25x", "onnxruntime"]
    assert "m has no flags" in text and "--flags fast" in text and "shark tune" in text
    suite.row("m", flags_cpu="data-tiling")
    tuned = dataclasses.replace(suite.case("m"), timings=tuple(timings))
    assert "no flags" not in terminal.timings([tuned])


@linux_only
@pytest.mark.server
@pytest.mark.long
def test_a_board_is_held_to_the_limits(suite, board):  # noqa: F811
    with_sizes(suite, HUNGRY, [1, 7], max_memory="50M", max_latency="60s")
    result = suite.case("m", device="pi")
    assert verdicts(result) == ["within", "within", "within", "over"], result.message
    assert result.largest[0].transient_bytes == pytest.approx(7 * (8 << 20), rel=0.01)
    assert result.timings[0].load_seconds is not None
