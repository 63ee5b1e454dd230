import csv
import json

import numpy as np
import pytest

from tests.programs import X, matmuls, rotation

SORT = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %0 = iree_linalg_ext.sort dimension(0) ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %less = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4xf32>
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %1 = arith.mulf %0, %w : tensor<4xf32>
  %2 = arith.addf %1, %w : tensor<4xf32>
  return %2 : tensor<4xf32>
}"""


def written(suite, name):
    return suite.root / "shark_analysis/m_torch_static_cpu" / name


@pytest.mark.slow
def test_flops_and_a_roofline(suite):
    x = rotation(64)
    suite.entry("m", matmuls(64, 3), [x], [np.linalg.matrix_power(x, 4)])
    ran = suite.shark("analyze", "m")
    assert ran.status == 0, ran.output
    data = json.loads(written(suite, "analysis.json").read_text())
    assert data["total"]["flops"] == 3 * 2 * 64**3
    assert sum(x["flops"] * x["dispatch"]["calls"] for x in data["dispatches"]) == 3 * 2 * 64**3
    assert data["peaks"]["flops"] > 1e8 and data["peaks"]["bandwidth"] > 1e8
    assert written(suite, "roofline.png").read_bytes().startswith(b"\x89PNG")


def test_an_operator_without_a_rule_is_listed_until_the_user_gives_one(suite):
    suite.entry("m", SORT, [X], [X * X + X])
    assert "1 × iree_linalg_ext.sort" in suite.shark("analyze", "m", "--compile_only").output
    with written(suite, "operators.csv").open() as file:
        assert next(csv.DictReader(file))["flops"] == ""
    total = json.loads(written(suite, "analysis.json").read_text())["total"]
    assert (total["flops"], total["uncounted"], total["weight_bytes"]) == (8, 1, 16)

    rules = suite.root / "rules.py"
    rules.write_text("RULES = {'iree_linalg_ext.sort': lambda op: 100 * op.inputs[0][0]}")
    assert suite.shark("analyze", "m", "--compile_only", "--rules", rules).status == 0
    assert json.loads(written(suite, "analysis.json").read_text())["total"]["flops"] == 408
    rules.write_text("rules = 1")
    ran = suite.shark("analyze", "m", "--compile_only", "--rules", rules)
    assert ran.status == 2 and "must define RULES" in ran.output


def test_a_users_file_is_neither_removed_nor_replaced(suite):
    suite.entry("m")
    written(suite, "").mkdir(parents=True)
    for name in ("roofline.png", "operators.csv"):
        written(suite, name).write_text("mine")
        ran = suite.shark("analyze", "m", "--compile_only")
        assert ran.status == 2 and written(suite, name).read_text() == "mine"
        written(suite, name).unlink()
    assert suite.shark("analyze", "m", "--compile_only").status == 0
    written(suite, ".shark_analysis").unlink()  # as an earlier release left it
    assert suite.shark("analyze", "m", "--compile_only").status == 0
