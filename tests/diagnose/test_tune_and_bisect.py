import json

import numpy as np
import pytest

from shark.catalog.read import read_rows
from shark.diagnose.bisect import narrow
from shark.diagnose.tune import search, search_space
from shark.schema.result import Dispatch, Profile
from shark.toolchain import flagsets
from tests.programs import BF16, X, matmuls, rotation

SLOW = "--iree-llvmcpu-target-cpu=generic"


@pytest.mark.slow
def test_tune_drops_what_is_wrong_or_crashes_or_hangs_and_writes_the_winner(suite, monkeypatch):
    x = rotation(192)
    golden = np.linalg.matrix_power(x, 13)
    suite.plain("m", matmuls(192, 12), [x], [golden], cells={"flags_cpu": SLOW, "notes": "mine"})
    steps = [" ".join(BF16), "--iree-crash", "--iree-hang", f"{SLOW[:-7]}host data-tiling"]
    moves = [flagsets.parse("cpu", step) for step in steps]
    monkeypatch.setattr(search_space, "moves", lambda *_: moves)
    monkeypatch.setattr(search, "_PATIENCE", 0)
    monkeypatch.setattr(search, "_LEAST_DEADLINE_S", 5)
    faults = 'case "$*" in *iree-crash*) kill -SEGV $$;; *iree-hang*) sleep 300;; esac'
    suite.wrap("iree-compile", f'{faults}; exec "$REAL" "$@"')
    ran = suite.shark("tune", "m", "--write", "--save=best.json")
    assert all(x in ran.output for x in ("failed at compare", "SIGSEGV", "deadline", "faster:")), (
        ran.output
    )
    [row] = read_rows(suite.list)
    assert row.device_flags["cpu"] == moves[-1].flags and row.notes == "mine"

    suite.row("m")
    assert "early-data-tiling" in " ".join(suite.case("m", "--model_config_path=best.json").flags)
    other = suite.case("m", "--model_config_path=best.json", "--compile_only", device="cuda")
    assert other.outcome == "failed" and "holds flags for cpu" in other.message
    assert json.loads((suite.root / "best.json").read_text())["format"] == 1


@pytest.mark.slow
def test_tune_takes_a_list_and_does_not_time_a_module_twice(suite, monkeypatch):
    suite.plain("m", cells={"tags": "mine"})
    suite.plain("wrong", goldens=[3 * X], cells={"tags": "mine"})
    suite.plain("other")
    monkeypatch.setattr(search_space, "moves", lambda *_: [flagsets.parse("cpu", "img2col")])
    timings = suite.spy("iree-benchmark-module")
    ran = suite.shark("tune", "-m", "mine")
    assert "1/1, about 0 s left: with img2col: skipped: the same module" in ran.output, ran.output
    assert len(timings()) == 1  # the profile
    assert ran.status == 1 and "not tuned" in ran.output and "other" not in ran.output
    assert suite.shark("tune").status == suite.shark("tune", "--all", "--save=x.json").status == 2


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
    moves = search_space.moves(flagsets.parse("cpu", ""), "conv" in name, profile)
    assert first in str(moves[0])


def test_a_step_replaces_its_rivals_or_undoes_itself():
    best = flagsets.parse("cpu", "data-tiling --iree-opt-level=O2 --device_allocator=caching")
    late = search_space.step(
        best, flagsets.parse("cpu", "--iree-opt-data-tiling --iree-opt-level=O3")
    )
    assert late.flags == ("--iree-opt-data-tiling", "--iree-opt-level=O3")
    assert search_space.step(best, flagsets.parse("cpu", "data-tiling")).flags == best.flags[1:]


def test_a_tuning_spec_reaches_the_compiler_and_an_edit_compiles_again(suite):
    suite.plain("m")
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
    found = narrow(range(len(series)), lambda n: (words[series[n]], ""))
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
    suite.plain("m", matmuls(32, 1), [x], [x @ x], cells={"xfail_cpu": "compare"})
    good, wrong = 'exec "$REAL" "$@"', f'exec "$REAL" "$@" {" ".join(BF16)}'
    ran = suite.shark(
        "bisect", "m", *builds(suite, good, good, f"{good} --iree-gone", wrong, wrong)
    )
    assert ran.status == 0 and "first bad: build3; last good: build1" in ran.output
    assert "build2: skipped" in ran.output and "unable to judge the case: build2" in ran.output


@pytest.mark.slow
def test_bisect_finds_the_build_that_slows(suite):
    x = rotation(192)
    cells = {"flags": "data-tiling"}
    suite.plain("m", matmuls(192, 12), [x], [np.linalg.matrix_power(x, 13)], cells=cells)
    slow = f'exec "$REAL" "$@" {SLOW}'
    ran = suite.shark("bisect", "m", *builds(suite, 'exec "$REAL" "$@"', slow, slow))
    assert "first bad: build1; last good: build0" in ran.output, ran.output


@pytest.mark.slow
def test_weights_once_changes_the_code_only_for_avx_512(suite):
    x, source = rotation(256), matmuls(256, 1)

    def module(cpu, preset):
        flags = f"data-tiling {preset} --iree-llvmcpu-target-cpu={cpu}"
        suite.plain("m", source, [x], [x @ x], cells={"flags": flags})
        return suite.case("m", "--compile_only").module

    assert "" != module("skylake-avx512", "weights-once") != module("skylake-avx512", "")
    assert module("haswell", "weights-once") == module("haswell", "") != ""
