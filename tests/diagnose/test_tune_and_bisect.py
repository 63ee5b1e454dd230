import itertools
import json
import platform

import numpy as np
import pytest

from shark.bench.paired import Sample
from shark.catalog.read import read_rows
from shark.diagnose import tune
from shark.diagnose.bisect import narrow
from shark.schema.case import Build, Case
from shark.schema.names import SHAPES
from shark.schema.result import Dispatch, Profile
from shark.settings import from_words
from shark.toolchain import fast
from shark.toolchain.builds import encode_flags, with_flags
from tests.builds import add_products, build, products
from tests.programs import BF16, UNCOMPILABLE, X, binary, matmuls, rotation

SLOW = "--iree-llvmcpu-target-cpu=generic"
FAST = "--iree-opt-strip-assertions"
DYNAMIC_FIRST = """!x = tensor<?x192xf32>
func.func @forward(%x: !x, %y: tensor<192x192xf32>) -> !x {
  return %x : !x
}"""
CONVOLUTION = """!x = tensor<1x4x4x1xf32>
func.func @forward(%x: !x) -> !x {
  %w = arith.constant dense<2.0> : tensor<1x1x1x1xf32>
  %z = arith.constant dense<0.0> : !x
  %0 = linalg.conv_2d_nhwc_hwcf ins(%x, %w : !x, tensor<1x1x1x1xf32>) outs(%z : !x) -> !x
  return %0 : !x
}"""
X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")


@pytest.fixture(autouse=True)
def only_the_tests_own_moves(monkeypatch):
    monkeypatch.setattr(tune, "fast_flags", lambda *_: fast.Flags((), ()))


@X86
@pytest.mark.slow
def test_tune_drops_what_is_wrong_or_crashes_or_hangs_and_writes_the_winner(suite, monkeypatch):
    x = rotation(192)
    golden = np.linalg.matrix_power(x, 13)
    suite.entry("m", matmuls(192, 12), [x], [golden], cells={"flags_cpu": SLOW, "notes": "mine"})
    steps = [" ".join(BF16), "--iree-crash", "--iree-hang", f"{SLOW[:-7]}host data-tiling"]
    monkeypatch.setattr(tune, "moves", lambda *_: steps)
    monkeypatch.setattr(tune, "_PATIENCE", 0)
    monkeypatch.setattr(tune, "_LEAST_DEADLINE_S", 5)
    faults = 'case "$*" in *iree-crash*) kill -SEGV $$;; *iree-hang*) sleep 300;; esac'
    suite.wrap("iree-compile", f'{faults}; exec "$REAL" "$@"')
    ran = suite.shark("tune", "m", "--write", "--save=best.json")
    assert all(x in ran.output for x in ("failed at compare", "SIGSEGV", "deadline", "faster:")), (
        ran.output
    )
    [row] = read_rows(suite.list)
    assert row.device_flags["cpu"] == tuple(steps[-1].split()) and row.notes == "mine"

    suite.row("m")
    assert "early-data-tiling" in " ".join(suite.case("m", "--model_config_path=best.json").flags)
    other = suite.shark("check", "m", "--model_config_path=best.json", "--device=cuda")
    assert other.status == 2 and "holds flags for cpu" in other.output
    assert json.loads((suite.root / "best.json").read_text())["format"] == 1


@pytest.mark.slow
def test_tune_takes_a_list_and_does_not_time_a_module_twice(suite, monkeypatch):
    suite.entry("m", cells={"tags": "mine"})
    suite.entry("wrong", goldens=[3 * X], cells={"tags": "mine"})
    suite.entry("other")
    monkeypatch.setattr(tune, "moves", lambda *_: ["img2col"])
    timings = suite.spy("iree-benchmark-module")
    ran = suite.shark("tune", "-m", "mine")
    assert "1/1: with img2col: skipped: the same module" in ran.output, ran.output
    assert len(timings()) == 1  # the profile
    assert ran.status == 1 and "not tuned" in ran.output and "other" not in ran.output
    assert suite.shark("tune").status == suite.shark("tune", "--all", "--save=x.json").status == 2


def with_two_shapes(suite, monkeypatch, move, **cells):
    """A row that the flag --iree-opt-strip-assertions makes a hundred times as fast."""
    x, identity = rotation(192), np.eye(192, dtype=np.float32)
    suite.entry("m", products(192, 100), [x, identity], [x], dynamic=DYNAMIC_FIRST, cells=cells)
    (suite.root / "fast.mlir").write_text(products(192, 1))
    monkeypatch.setattr(tune, "moves", lambda *_: [move])
    swap = 'case "$*" in *static.mlir*strip-assertions*) shift; set -- fast.mlir "$@";; esac'
    return f'{swap}; exec "$REAL" "$@"'


@pytest.mark.slow
@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.long
def test_tune_keeps_no_flag_for_a_shape_that_it_breaks(suite, monkeypatch, breaks):
    script = with_two_shapes(suite, monkeypatch, FAST, flags_cpu="dynamic:img2col")
    refuse = (
        """case "$*" in *dynamic.mlir*strip-assertions*) echo 'x: error: no' >&2; exit 1;; esac"""
    )
    suite.wrap("iree-compile", f"{refuse}; {script}" if breaks else script)
    saved = suite.shark("tune", "m", "--save=best.json", "--write")
    assert saved.status == 0 and "faster:" in saved.output, saved.output
    [row] = read_rows(suite.list)
    assert row.device_flags["cpu"] == (f"static:{FAST}" if breaks else FAST, "dynamic:img2col")
    suite.row("m")
    static, dynamic = (suite.case("m", "--model_config_path=best.json", shape=x) for x in SHAPES)
    assert (static.outcome, dynamic.outcome) == ("passed", "passed")
    assert (FAST in static.flags, FAST in dynamic.flags) == (True, not breaks)


@pytest.mark.slow
@pytest.mark.parametrize(("later", "outcome"), [(0.5, "kept"), (1.0, "dropped")])
def test_one_stalled_process_does_not_drop_a_candidate(suite, monkeypatch, later, outcome):
    def samples(*_, **__):
        for ratio in itertools.chain([1.3], itertools.repeat(later)):
            yield Sample(1, 1), Sample(ratio, ratio)

    suite.wrap("iree-compile", with_two_shapes(suite, monkeypatch, FAST))
    monkeypatch.setattr(tune.ModulePair, "samples", samples)
    assert f"%, {outcome}" in suite.shark("tune", "m").output


@pytest.mark.slow
@pytest.mark.long
def test_tune_writes_nothing_if_its_run_flags_break_the_other_shape(suite, monkeypatch):
    move = f"{FAST} --device_allocator=caching"
    suite.wrap("iree-compile", with_two_shapes(suite, monkeypatch, move))
    crash = 'case "$*" in *_dynamic_*caching*) kill -SEGV $$;; esac'
    suite.wrap("iree-run-module", f'{crash}; exec "$REAL" "$@"')
    before = suite.list.read_text()
    ran = suite.shark("tune", "m", "--save=best.json", "--write")
    assert "nothing is written" in ran.output and "SIGSEGV" in ran.output, ran.output
    assert suite.list.read_text() == before and not (suite.root / "best.json").exists()


def test_what_was_for_one_shape_alone_stays_so(suite):
    cell = "static:data-tiling dynamic:img2col/nhcw-nhwc"
    suite.entry("m", dynamic=binary(kind="?xf32"), cells={"flags_cpu": cell})
    case = Case(read_rows(suite.list)[0], "dynamic", Build())
    cells = tune.for_both_shapes(case, Build(flags=("img2col", FAST)), from_words(suite.options()))
    assert cells.flags == ("dynamic:img2col", FAST, "static:data-tiling")


@pytest.mark.parametrize("text", ["my notes", '{"format": 1, "device": "cpu"}', "[1]"])
@pytest.mark.slow
def test_tune_saves_over_a_flag_set_and_nothing_else(suite, monkeypatch, text):
    suite.entry("m")
    monkeypatch.setattr(tune, "moves", lambda *_: [])
    (path := suite.root / "mine.json").write_text(text)
    ran = suite.shark("tune", "m", "--save=mine.json")
    assert ran.status == 2 and "is not a flag set" in ran.output and path.read_text() == text
    path.write_bytes(encode_flags(Build()))
    assert suite.shark("tune", "m", "--save=mine.json").status == 0


@pytest.mark.slow
def test_layouts_are_tried_only_where_there_is_a_convolution(suite, monkeypatch):
    x, seen = np.ones((1, 4, 4, 1), np.float32), []
    suite.entry("plain")
    suite.entry("conv", CONVOLUTION, [x], [2 * x])
    monkeypatch.setattr(tune, "moves", lambda _, convolutions, *__: seen.append(convolutions) or [])
    assert suite.shark("tune", "plain", "conv").status == 0 and seen == [False, True]


@pytest.mark.parametrize(
    ("name", "call", "first"),
    [
        ("conv_8x8", 1, "img2col"),
        ("softmax", 1, "unrolling"),
        ("matmul", 1, "data-tiling"),
        ("matmul", 9, "spin"),
    ],
)
def test_the_profile_orders_the_candidates(name, call, first):
    profile = Profile("profile", call, (Dispatch(0, f"main_dispatch_0_{name}", 1, 1, 1),))
    moves = tune.moves(Build(), "conv" in name, profile, 2)
    assert first in moves[0]


def test_a_step_replaces_its_rivals_or_undoes_itself():
    best = with_flags(Build(), "data-tiling --iree-opt-level=O2 --device_allocator=caching")
    late = tune.step(best, "--iree-opt-data-tiling --iree-opt-level=O3")
    assert late.flags == ("--iree-opt-data-tiling", "--iree-opt-level=O3")
    assert tune.step(best, "data-tiling").flags == best.flags[1:]


def test_a_tuning_spec_reaches_the_compiler_and_an_edit_compiles_again(suite):
    suite.entry("m")
    spec = suite.root / "spec.mlir"
    for text in ("", "// edited"):
        spec.write_text(f"module attributes {{transform.with_named_sequence}} {{}}\n{text}")
        result = suite.case("m", f"--model_config_path={spec}")
        assert f"--iree-codegen-tuning-spec-path={spec}" in result.flags
        assert not (result.compile and result.compile.cached)


@pytest.mark.parametrize(
    ("series", "good", "bad", "skipped"),
    [("ggggbbb", 3, 4, []), ("gb", 0, 1, []), ("ggssbsb", 1, 4, [2, 3]), ("gsgsgbb", 4, 5, [])],
)
def test_narrowing(series, good, bad, skipped):
    words = {"g": "good", "b": "bad", "s": "skipped"}
    found = narrow(range(len(series)), lambda n: words[series[n]])
    assert (found.last_good, found.first_bad, found.skipped) == (good, bad, skipped)


def builds(suite, *scripts):
    for index, script in enumerate(scripts):
        suite.tools = suite.root / f"build{index}"
        suite.wrap("iree-compile", script)
    names = [f"build{index}" for index in range(len(scripts))]
    return ["--good", names[0], "--bad", names[-1], "--between", *names[1:-1]]


@pytest.mark.slow
def test_bisect_finds_the_build_that_fails_and_reports_those_that_cannot_judge(suite):
    x = rotation(32)
    suite.entry("m", matmuls(32, 1), [x], [x @ x], cells={"xfail_cpu": "compare"})
    good, wrong = 'exec "$REAL" "$@"', f'exec "$REAL" "$@" {" ".join(BF16)}'
    ran = suite.shark(
        "bisect", "m", *builds(suite, good, good, f"{good} --iree-gone", wrong, wrong)
    )
    assert ran.status == 0 and "first bad: build3; last good: build1" in ran.output
    assert "build2: skipped" in ran.output and "unable to judge the case: build2" in ran.output


def test_bisect_finds_where_an_error_became_a_crash_as_the_gate_would(suite):
    suite.entry("m", UNCOMPILABLE)
    error, crash = 'exec "$REAL" "$@"', "kill -SEGV $$"
    ran = suite.shark("bisect", "m", *builds(suite, error, f"{error} # reworded", crash, crash))
    assert ran.status == 0 and "first bad: build2; last good: build1" in ran.output, ran.output
    same = suite.shark("bisect", "m", "--good=build0", "--bad=build1")
    assert same.status == 1 and "not seen to be worse" in same.output


@pytest.mark.slow
def test_bisect_finds_the_build_that_slows(suite):
    add_products(suite, "m", 96, 2)
    slow = {"m": products(96, 60)}
    good, first, last = (
        build(suite, name, programs) for name, programs in (("a", {}), ("b", slow), ("c", slow))
    )
    ran = suite.shark("bisect", "m", "--good", good, "--between", first, "--bad", last)
    assert f"first bad: {first}; last good: {good}" in ran.output, ran.output


@X86
@pytest.mark.slow
def test_weights_once_changes_the_code_only_for_tiles_that_it_knows(suite):
    x, source = rotation(256), matmuls(256, 1)

    def module(cpu, preset):
        flags = f"data-tiling {preset} --iree-llvmcpu-target-cpu={cpu}"
        suite.entry("m", source, [x], [x @ x], cells={"flags": flags})
        return suite.case("m", "--compile_only").module

    for cpu in ("skylake-avx512", "haswell"):
        assert "" != module(cpu, "weights-once") != module(cpu, "")
    assert module("nehalem", "weights-once") == module("nehalem", "") != ""
