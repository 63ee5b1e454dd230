import dataclasses
import shutil

import pytest

from shark.diagnose.reduce.night import clear_reductions, new_causes, reduce_new_failures
from shark.schema.changes import CaseChange, Changes
from shark.schema.night import Night
from shark.settings import from_words
from tests.pipeline.test_reproducers import replay
from tests.programs import UNCOMPILABLE, X


def night_with(*new):
    cases = tuple(CaseChange(result.id, "new failure", "passed", "failed") for result in new)
    return Night(2, (), Changes(cases=cases), {})


@pytest.mark.slow
def test_a_night_reduces_each_new_cause_once_and_says_why_it_left_one(suite):
    suite.entry("large", UNCOMPILABLE, cells={"param_count": "9"})
    suite.entry("small", UNCOMPILABLE.replace("2xf64", "1xi8").replace("addf", "addi"))
    suite.entry("twin", UNCOMPILABLE, cells={"param_count": "2"})
    suite.entry("wrong", goldens=[3 * X])
    large, old, twin, wrong = map(suite.case, ("large", "small", "twin", "wrong"))
    results = [large, old, twin, wrong]
    night, settings = night_with(large, twin, wrong), from_words(suite.options())
    first, second = reduce_new_failures(night, results, settings, suite.root / "r", 120)
    assert first.cases == (twin.id, large.id) and replay(first.reduction.folder).returncode
    assert [path.name for path in (suite.root / "r").glob("*_cpu")] == ["twin_torch_static_cpu"]
    assert not second.reduction and "fails the goldens too" in str(second)
    # The next night removes this reduction, and neither a note in it nor a user's own beside it.
    shutil.copytree(first.reduction.folder, suite.root / "r/mine")
    (first.reduction.folder / "notes.txt").write_text("mine")
    clear_reductions(suite.root / "r")
    assert [path.name for path in first.reduction.folder.iterdir()] == ["notes.txt"]
    assert replay(suite.root / "r/mine").returncode == 1
    late = reduce_new_failures(night, results, settings, suite.root / "late", 0)
    assert [each.why_not for each in late] == ["the budget was spent"] * 2
    assert not new_causes(night_with(), results)
    # On a first night every failure is new, and two models' wrong values are two causes.
    other = dataclasses.replace(wrong, id="other", model="other")
    assert len(new_causes(Night(1, (), None, {}), [wrong, other])) == 2
