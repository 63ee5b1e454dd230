import pytest

from shark.toolchain.variants import variants_in

TORCH = """func.func @main(%x: !torch.vtensor<[{size},4],{type}>) {{
  %dim = torch.constant.int {dim}
  %none = torch.constant.none
  %y = torch.aten.cumsum %x, %dim, %none
    : !torch.vtensor<[{size},4],{type}>, !torch.int, !torch.none
    -> !torch.vtensor<[{size},4],{type}>
  return
}}"""
ONNX = """func.func @main(%x: !torch.vtensor<[{size},4],{type}>) {{
  %y = torch.operator "onnx.Softmax"(%x) {{torch.onnx.axis = {dim} : si64}}
    : (!torch.vtensor<[{size},4],{type}>) -> !torch.vtensor<[{size},4],{type}>
  return
}}"""


@pytest.mark.parametrize(
    ("program", "shown"),
    [(TORCH, "torch.aten.cumsum(f32, 1, none) -> f32"), (ONNX, "onnx.Softmax(f32, axis=1) -> f32")],
    ids=["torch", "onnx"],
)
def test_a_type_or_an_attribute_makes_a_variant_and_a_size_does_not(tmp_path, program, shown):
    def variants(**changes):
        path = tmp_path / "model.mlir"
        path.write_text(program.format(**{"size": 3, "type": "f32", "dim": 1} | changes))
        return {str(each) for each in variants_in(path)}

    assert variants() == variants(size=7) == {shown}
    assert variants(type="f16") != {shown} != variants(dim=0)
