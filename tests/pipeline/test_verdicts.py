"""From a list and a tank to a verdict, with real IREE."""

import shutil

import ml_dtypes
import numpy as np
import pytest

from shark.report.terminal import failure
from tests.programs import DOUBLE, UNCOMPILABLE, X, binary, identity


def test_a_right_model_passes_with_its_figures(suite):
    suite.entry("org/double")
    result = suite.case("org/double")
    assert (result.outcome, result.stage) == ("passed", None)
    assert result.accuracy[0].bit_exact
    assert "--iree-llvmcpu-target-cpu=host" in result.flags
    assert {"fetch", "compile", "run", "compare"} <= result.seconds.keys()
    assert result.compile.module_bytes and result.compile.dispatch_count == 1
    assert result.compile.peak_bytes > 10e6


def test_a_mismatch_says_what_where_and_how_far(suite):
    suite.entry("m", goldens=[2 * X + np.float32([0, 0, 0.5, 0])])
    text = failure(suite.case("m"))
    assert text.startswith("m (torch, static, cpu) failed at compare")
    assert "1 of 4 values outside rtol=0.001, atol=0.0001" in text
    assert "worst at [2]: 6.0, golden 6.5" in text and "atol=0.5 would pass" in text


def test_nan_fails(suite):
    zeros = np.zeros(4, np.float32)
    suite.entry("m", binary("arith.divf"), [zeros], [zeros + 1], cells={"atol": "0.5"})
    result = suite.case("m")
    assert (result.stage, result.accuracy[0].worst_actual) == ("compare", "nan")


@pytest.mark.slow
def test_every_type_and_rank_makes_an_exact_round_trip(suite):
    arrays = {
        "2xbf16": np.array([1.5, -3.25], ml_dtypes.bfloat16),
        "2xi1": np.array([True, False]),
        "2xi32": np.array([-(2**31), 7], np.int32),
        "2xi64": np.array([2**62 + 1, -1], np.int64),
        "2xi8": np.array([255, 1], np.uint8),
        "2xf16": np.array([0.1, 65504], np.float16),
        "2xf64": np.array([1 + 2**-40, 1e300]),
        "2xcomplex<f32>": np.array([1 + 2j, -3j], np.complex64),
        "2xcomplex<f64>": np.array([1 + 2**-40 * 1j, -3j]),
        "f32": np.array(2.5, np.float32),
        "0x3xf32": np.zeros((0, 3), np.float32),
        "2x3xf32": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
    }
    exact = {"rtol": "0", "atol": "0"}
    suite.entry("m", identity(*arrays), arrays.values(), arrays.values(), cells=exact)
    result = suite.case("m", "--benchmark", "--num_iterations=1")
    assert result.outcome == "passed", result.message
    assert [each.bit_exact for each in result.accuracy] == [True] * len(arrays)
    assert [each.iterations for each in result.timings] == [0, 1, 1]


@pytest.mark.parametrize(
    ("goldens", "complaint"),
    [
        ([X + 1, X], "4 of 4 values outside"),
        ([X], "gave 2 outputs, for 1"),
        ([X, X + 1, X], "gave 2 outputs, for 3"),
        ([X, (X + 1).reshape(2, 2)], "is f32[4], and its golden is f32[2,2]"),
        ([X, (X + 1).astype(np.float16)], "is f32[4], and its golden is f16[4]"),
    ],
)
@pytest.mark.parametrize("layout", ["entry", "plain"])
def test_order_count_shape_and_type_must_match(suite, layout, goldens, complaint):
    getattr(suite, layout)("m", identity("4xf32", "4xf32"), [X, X + 1], goldens)
    result = suite.case("m")
    assert result.stage == "compare" and complaint in result.message


def test_out_type_keeps_to_the_first_output(suite):
    suite.entry("m", identity("4xf32", "4xf32"), [X, X], [X, X + 9], cells={"out_type": "tf_hf"})
    assert suite.case("m").outcome == "passed"


def test_a_plain_output_split_by_batch_is_one_result(suite):
    batch = X.reshape(2, 2)
    suite.plain("m", binary(kind="2x2xf32"), [batch], list(2 * batch))
    assert suite.case("m").accuracy[0].shape == (2, 2)


def test_min_snr_is_a_further_gate(suite):
    suite.entry("m", goldens=[2 * X + 0.01], cells={"atol": "0.1", "min_snr": "80"})
    assert "is below min_snr=80" in suite.case("m").message


def test_a_dynamic_case_runs_the_dynamic_mlir_at_two_sizes(suite):
    suite.entry("right", dynamic=binary(kind="?xf32"))
    suite.entry("wrong", dynamic=binary("arith.mulf", "?xf32"))
    right = suite.case("right", shape="dynamic")
    assert (right.outcome, right.sizes) == ("passed", 2)
    assert [suite.case("wrong", shape=x).stage for x in ("static", "dynamic")] == [None, "compare"]


def test_a_plain_dynamic_case_says_that_it_ran_at_one_size(suite):
    suite.plain("both", dynamic=binary(kind="?xf32"))
    suite.plain("static")
    assert "one size only" in suite.case("both", shape="dynamic").message
    assert suite.case("static", shape="dynamic").outcome == "skipped"


def test_goldens_that_zeros_would_pass(suite):
    tiny = X * np.float32(1e-9)
    suite.plain("theirs", DOUBLE, [tiny], [2 * tiny])
    suite.entry("ours", reference=lambda x: x * np.float32(1e-9), cells={"xfail_cpu": "True"})
    theirs, ours = suite.case("theirs"), suite.case("ours")
    assert theirs.outcome == "passed" and "all zeros would pass" in theirs.warnings[0]
    assert ours.outcome == "failed" and "all zeros would pass" in ours.message


def test_goldens_that_ignore_the_input_are_refused(suite):
    suite.entry("m", reference=np.ones_like)
    assert "input set 0 would pass for set 1" in suite.case("m").message


def test_a_row_that_no_tank_has(suite):
    suite.row("org/absent", xfail_cpu="True")
    result = suite.case("org/absent")
    assert (result.outcome, result.stage) == ("failed", "fetch")
    assert "org/absent" in result.message and f"{suite.tank}/org_absent_torch" in result.message


def test_mlir_that_cannot_be_parsed_is_told_from_mlir_that_cannot_be_compiled(suite):
    suite.entry("old", DOUBLE.replace("arith.addf", "mhlo.add"))
    suite.entry("hard", UNCOMPILABLE)
    old, hard = suite.case("old"), suite.case("hard")
    assert "cannot parse the stored MLIR" in old.message
    assert "shark build --force old" in old.message
    assert hard.stage == "compile" and "cannot parse" not in hard.message


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--iree-flow-enable-conv-nchw-to-nhwc-transform", "use the preset nhcw-nhwc"),
        ("--iree-preprocessing-pass-pipeline=builtin.module(no-such-pass)", "wrong value"),
    ],
)
def test_a_bad_flag_is_named_and_no_mark_excuses_it(suite, flag, complaint):
    suite.entry("m", cells={"flags": flag, "xfail_cpu": "compile"})
    result = suite.case("m")
    assert result.outcome == "failed" and complaint in result.message


def test_flags_reach_their_own_row_and_device_only(suite):
    cells = {"flags": "img2col", "flags_cpu": "data-tiling", "flags_cuda": "nhcw-nhwc"}
    suite.entry("a", cells={**cells, "run_flags_cpu": "--device_allocator=caching"})
    suite.entry("b")
    first, second = suite.case("a"), suite.case("b", "--enable_conv_transform")
    assert [x in " ".join(first.flags) for x in ("im2col", "tiling", "last")] == [1, 1, 0]
    assert [x in " ".join(second.flags) for x in ("im2col", "tiling", "last")] == [0, 0, 1]
    assert "caching" in first.commands[-1] and "caching" not in second.commands[-1]


def test_a_flag_for_another_device_says_so(suite):
    suite.entry("m", cells={"flags": "--iree-cuda-target=sm_86"})
    assert "has no effect on cpu" in suite.case("m").warnings[0]


def test_the_data_tiling_preset_follows_the_compilers_release(suite):
    suite.entry("m", cells={"flags": "data-tiling"})
    assert "--iree-opt-experimental-early-data-tiling" in suite.case("m").commands[0]
    suite.wrap("iree-compile", 'exec "$REAL" "$@"')
    script = suite.tools / "iree-compile"
    older = "&& { echo 'compiler version 3.13.0'; exit; }"
    script.write_text(script.read_text().replace('&& exec "$REAL" "$@"', older))
    result = suite.case("m")
    assert result.outcome == "passed" and "--iree-global-opt-data-tiling" in result.commands[0]


def test_vulkan_runs_and_names_its_device(suite, vulkan):
    suite.entry("right")
    suite.entry("wrong", goldens=[3 * X])
    right = suite.case("right", device="vulkan")
    assert (right.outcome, right.device_name) == ("passed", vulkan.name)
    assert right.software == ("llvmpipe" in vulkan.name)
    assert suite.case("wrong", device="vulkan").stage == "compare"


@pytest.mark.parametrize("device", ["cuda", "vulkan", "rocm", "metal"])
def test_compile_only_builds_for_any_device_and_never_passes(suite, device):
    suite.entry("m", goldens=[3 * X], cells={f"xfail_{device}": "compare"})
    result = suite.case("m", "--compile_only", device=device)
    assert (result.outcome, result.reached) == ("skipped", "compile")
    assert result.compile.module_bytes


def test_the_target_can_be_chosen(suite):
    suite.entry("m")
    result = suite.case("m", "--compile_only", "--device_target=cuda=sm_86", device="cuda")
    assert "--iree-cuda-target=sm_86" in result.flags and result.reached == "compile"


def test_an_absent_device_is_skipped_unless_it_was_named(suite):
    suite.entry("m", cells={"xfail_cuda": "True"})
    assert suite.case("m", device="cuda://63").outcome == "skipped"
    named = suite.case("m", "--device=cuda://63", device="cuda://63")
    assert named.outcome == "failed" and "no cuda://63 device" in named.message


def test_an_output_that_checks_nothing_is_named_in_a_warning(suite):
    mlir = identity("4xf32", "4xf32")
    for name, second in (("idle", [X, X]), ("busy", [X, X + 1])):
        sets = [([x, y], [x, y]) for x, y in zip([X, X + 5], second, strict=True)]
        suite.entry(name, mlir, sets=sets)
    idle, busy = suite.case("idle"), suite.case("busy")
    assert (idle.outcome, busy.outcome, busy.warnings) == ("passed", "passed", ())
    assert '"y1" is the same for every input set' in idle.warnings[0]


@pytest.mark.slow
def test_compiling_again_gives_the_same_bytes_whether_timed_or_not(suite):
    suite.modules = None
    suite.entry("m")
    first = suite.case("m")
    shutil.rmtree(suite.cache / "modules")
    again = suite.case("m", "--benchmark", "--num_iterations=1")
    assert first.module and first.module == again.module and not again.compile.cached


def test_a_flag_may_be_for_one_shape_alone(suite):
    cell = "static:--iree-no-such-flag dynamic:img2col/nhcw-nhwc data-tiling"
    suite.entry("m", dynamic=binary(kind="?xf32"), cells={"flags_cpu": cell})
    assert "no flag --iree-no-such-flag" in suite.case("m").message
    dynamic = suite.case("m", shape="dynamic")
    assert dynamic.outcome == "passed" and "--iree-global-opt-use-im2col-for-convs" in dynamic.flags
