"""The repository's own findings."""

from pathlib import Path

import pytest

from shark.catalog.read import read_rows
from shark.hunt.findings import read_hunt
from shark.schema.hunt import KINDS
from tests.suite import needs_framework, x86_only

FOUND = Path(__file__).parents[2] / "tank/found"


def test_each_cause_has_a_marked_row_and_a_program():
    causes, rows = read_hunt(FOUND).causes, read_rows(FOUND / "found.csv")
    assert {row.name for row in rows} == causes.keys()
    assert {cause.kind for cause in causes.values()} == set(KINDS)
    unsteady = {row.name for row in rows if list(map(str, row.xfails["cpu"])) == ["skip"]}
    assert unsteady == {"hang_jax_scatter_max", "error_torch_avg_pool2d"}
    assert all(row.xfails["cpu"] and row.known_failures for row in rows if row.name not in unsteady)
    assert all((FOUND / "programs" / f"{row.name}.py").is_file() for row in rows)


@x86_only
@needs_framework("onnx")
@pytest.mark.slow
def test_a_build_that_mends_a_finding_shows_it(suite):
    suite.list = FOUND / "found.csv"
    suite.url, name = "", "wrong_onnx_ReduceLogSumExp"
    assert suite.case(name).outcome == "xfailed"
    # Its exponential is meant to be in f64, which IREE's default narrows.
    suite.wrap("iree-compile", 'exec "$REAL" "$@" --iree-input-demote-f64-to-f32=false')
    assert suite.case(name).outcome == "xpassed"
