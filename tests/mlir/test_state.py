"""The calls of an MLIR source: which share a loaded module, and what they may change."""

import numpy as np
import pytest

T = "tensor<?xf32>"
STORE = "util.global.store %new, @sum : tensor<4xf32>"
TOTAL = f"""
util.global private mutable @sum = dense<0.0> : tensor<4xf32>
util.func public @push(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %old = util.global.load @sum : tensor<4xf32>
  %new = arith.addf %old, %x : tensor<4xf32>
  {STORE}
  util.return %new : tensor<4xf32>
}}
util.func public @set(%x: {T}) {{
  %first = tensor.extract_slice %x[0] [4] [1] : {T} to tensor<4xf32>
  util.global.store %first, @sum : tensor<4xf32>
  util.return
}}"""
M = "tensor<4x4xf32>"
PRODUCT = f"""func.func @main(%a: {M}, %b: {M}, %c: {M} ATTRIBUTES) -> {M} {{
  %r = linalg.matmul ins(%a, %b : {M}, {M}) outs(%c : {M}) -> {M}
  return %r : {M}
}}"""
NEGATE = """func.func @main(%x: !torch.tensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[4],f32>
  %new = torch.aten.neg %old : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  torch.overwrite.tensor.contents %new overwrites %x
      : !torch.vtensor<[4],f32>, !torch.tensor<[4],f32>
  %twice = torch.aten.mul.Tensor %new, %old
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  return %twice : !torch.vtensor<[4],f32>
}"""


def push(values, total):
    return f"--function=push\n--input=4xf32={values}\n--expected_output=4xf32={total}\n"


PUSHES = push("1 2 3 4", "1 2 3 4") + push("9 7 5 3", "10 9 8 7")


def check(suite, mlir, source="m.mlir", **flag_files):
    (suite.root / "m.mlir").write_text(mlir)
    (suite.root / "data").mkdir(exist_ok=True)
    for name, text in flag_files.items():
        (suite.root / "data" / name).write_text(text)
    return suite.shark("check", source, "--data=data")


@pytest.mark.slow
def test_the_calls_of_a_flag_file_share_state_and_two_files_do_not(suite):
    right = check(suite, TOTAL, one=PUSHES, two=PUSHES)
    assert right.status == 0 and "4 inputs as consecutive calls" in right.output, right.output
    wrong = check(suite, TOTAL.replace(STORE, "")).results[0]
    assert (wrong["stage"], wrong["failed_sets"]) == ("compare", [1, 3])


def test_a_call_that_only_sets_state_is_kept_before_those_that_need_it(suite):
    def setting(size):
        return f"--function=set\n--input={size}xf32={size}\n" + push("1", size + 1)

    ran = check(suite, TOTAL, calls=setting(4) + setting(6))
    assert [len(x["accuracy"]) for x in ran.results if x["outcome"] == "passed"] == [1, 2]
    assert "weak goldens" not in ran.output
    assert "so #push cannot leave that out" in check(suite, TOTAL, "m.mlir#push").output
    ends_unchecked = check(suite, TOTAL, calls=PUSHES + "--function=set\n--input=4xf32=1\n")
    assert "expected a golden for at least one output of set" in ends_unchecked.output


@pytest.mark.parametrize("attributes", ["", "{tf.aliasing_output = 0 : i32}"])
@pytest.mark.slow
def test_a_lone_set_is_called_twice_and_may_change_only_what_the_mlir_allows(suite, attributes):
    a, b, c = np.random.default_rng(0).standard_normal((3, 4, 4), np.float32)
    (suite.root / "data").mkdir()
    np.savez(suite.root / "data/set.npz", a, b, c, output_0=a @ b + c)
    result = check(suite, PRODUCT.replace("ATTRIBUTES", attributes)).results[0]
    assert [each["label"] for each in result["accuracy"]] == ["set.npz", "a second call"]
    if attributes:
        assert result["outcome"] == "passed", result["message"]
    elif result["outcome"] != "passed":  # until IREE copies `outs` that is an argument
        assert 'overwrites its input 2 "input2"' in result["message"]


def test_a_mutable_torch_tensor_may_be_written(suite):
    ran = check(suite, NEGATE, call="--input=4xf32=1 2 3 4\n--expected_output=4xf32=-1 -4 -9 -16")
    assert ran.status == 0, ran.output
