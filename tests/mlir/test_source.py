"""MLIR as a row's source, through every stage."""

import json
import shutil

import numpy as np
import pytest
from iree.compiler import ir

from shark.frontends.weights import save_weights
from shark.schema.tensors import dtype_of
from tests.pipeline.test_reproducers import replay
from tests.programs import X, binary

SERVICE = """
util.global private @scale = #flow.parameter.named<"a"::"scale"> : tensor<4xf32>
util.global private @shift = #stream.parameter.named<"shift"> : tensor<4xf32>
util.func public @affine(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %scale = util.global.load @scale : tensor<4xf32>
  %shift = util.global.load @shift : tensor<4xf32>
  %0 = arith.mulf %x, %scale : tensor<4xf32>
  %1 = arith.addf %0, %shift : tensor<4xf32>
  util.return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
func.func @negate(%x: tensor<?xi32>) -> tensor<?xi32> {
  %0 = stablehlo.negate %x : tensor<?xi32>
  return %0 : tensor<?xi32>
}
func.func @idle() { return }"""
SERVICE_FLAGS = """--parameters=a=scale.irpa
--parameters=shift.safetensors
--function=affine
--input=4xf32=1 2 3 4
--expected_output=(ignored)
--expected_output=4xf32=3 6 9 12
--function=negate
--input=2xi32=1 2
--expected_output=2xi64=-1 -2
--function=negate
--input=3xi32=5 6 7
--expected_output=3xi32=-5 -6 -7
"""
NARROW = """module { module @inner {
func.func @main(%x: tensor<4xf8E4M3FN>, %y: tensor<4xbf16>)
    -> (tensor<4xbf16>, tensor<4xf8E4M3FN>) {
  %wide = arith.constant dense_resource<halves> : tensor<4xf32>
  %c = arith.truncf %wide : tensor<4xf32> to tensor<4xbf16>
  %0 = arith.extf %x : tensor<4xf8E4M3FN> to tensor<4xbf16>
  %1 = arith.addf %0, %y : tensor<4xbf16>
  %2 = arith.mulf %1, %c : tensor<4xbf16>
  %3 = arith.truncf %2 : tensor<4xbf16> to tensor<4xf8E4M3FN>
  return %2, %3 : tensor<4xbf16>, tensor<4xf8E4M3FN>
}}}
{-# dialect_resources: { builtin: { halves: "0x040000000000003F0000003F0000003F0000003F" } } #-}"""


@pytest.fixture
def service(suite):
    folder = suite.root / "service"
    folder.mkdir()
    with ir.Context(), (folder / "model.mlirbc").open("wb") as file:
        ir.Module.parse(SERVICE).operation.write_bytecode(file)
    (folder / "flags.txt").write_text(SERVICE_FLAGS)
    save_weights(folder / "scale.irpa", {"scale": np.full(4, 2, np.float32)})
    header = json.dumps({"shift": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}})
    content = len(header).to_bytes(8, "little") + header.encode() + X.tobytes()
    (folder / "shift.safetensors").write_bytes(content)
    suite.row("service", framework="", source="service/model.mlirbc", data="service/flags.txt")
    return folder


@pytest.mark.slow
def test_functions_scopes_and_sets_and_what_an_edit_does_to_them(suite, service):
    static, dynamic = suite.case("service"), suite.case("service", shape="dynamic")
    assert (static.outcome, dynamic.outcome) == ("passed", "passed"), static.message
    assert [(x.function, x.output) for x in static.accuracy] == [("affine", 1), ("negate", 0)] * 2
    assert len(dynamic.accuracy) == 4
    assert any("unchecked" in x and "output 0 of affine" in x for x in static.warnings)
    assert any("for want of data: idle" in x for x in static.warnings)
    assert "import" not in suite.shark("status").output

    save_weights(service / "scale.irpa", {"scale": np.full(4, 3, np.float32)})
    wrong = suite.case("service", "--save_repro")
    assert (wrong.outcome, wrong.stage) == ("failed", "compare")
    assert "of affine (flags.txt, call 1)" in wrong.message
    [folder] = suite.root.glob("shark_tmp/*service*")
    assert replay(folder, "--skip-compile").returncode
    save_weights(folder / "weights0.irpa", {"scale": np.full(4, 2, np.float32)})
    assert replay(folder, "--skip-compile").returncode == 0

    for name in ("flags.txt", "model.mlirbc"):
        with (service / name).open("ab") as file:
            file.write(b"\n")
        assert f"service/{name} has changed" in suite.shark("status").output


@pytest.mark.slow
def test_a_published_entry_runs_and_is_timed_with_its_source_gone(suite, service):
    published = suite.shark("publish", suite.url, "--force_latest")
    assert published.status == 0, published.output
    shutil.rmtree(service)
    shutil.rmtree(suite.cache / "entries")
    words = ("--benchmark", "--num_iterations=2", "--num_warmup_iterations=1")
    result = suite.case("service", *words, "--dispatch_benchmarks=All")
    assert result.outcome == "passed", result.message
    assert [bool(each.note.startswith("missing")) for each in result.timings] == [
        True,
        False,
        False,
    ]
    assert result.profile.dispatches


@pytest.mark.slow
def test_narrow_types_with_wider_goldens_and_a_cosine(suite):
    (suite.root / "model.mlir").write_text(NARROW)
    x, y = X.astype(dtype_of("f8E4M3FN")), (X * 3).astype(dtype_of("bf16"))

    def check(golden, *words):
        np.savez("data.npz", input_0=x, input_1=y, output_0=golden, output_1=golden)
        return suite.shark("check", "model.mlir", "--data=data.npz", *words)

    right = X.astype(np.float64) * 2
    cosine = ("--atol=inf", "--min_cosine=0.99")
    assert check(right).status == 0
    assert check(right * 2, *cosine).status == 0
    for golden, words in ((right * 2, ()), (right[::-1], cosine)):
        ran = check(golden, "--save_repro", *words)
        assert (ran.status, ran.results[0]["stage"]) == (1, "compare"), ran.output
        [folder] = suite.root.glob("shark_tmp/model*")
        assert replay(folder, "--skip-compile").returncode
        for file in folder.glob("set0_golden*.bin"):
            right.tofile(file)
        assert replay(folder, "--skip-compile").returncode == 0
        shutil.rmtree(folder)


def test_bad_data_is_the_setups_fault_and_no_mark_covers_it(suite):
    (suite.root / "model.mlir").write_text(binary())
    (suite.root / "flags").write_text("--input=3xf32\n--expected_output=4xf32")
    suite.row("bad", framework="", source="model.mlir", data="flags", xfail_cpu="True")
    compiles = suite.spy("iree-compile")
    result = suite.case("bad")
    assert (result.outcome, result.stage, result.cause) == ("failed", "import", "setup")
    assert "expected f32[4], found f32[3]" in result.message
    assert not compiles()
