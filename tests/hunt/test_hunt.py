"""shark hunt, with the real tables and the real compiler. Faults are planted in front of that."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from shark.catalog.read import read_rows
from shark.diagnose.reduce.subject import NotReducible
from shark.hunt import causes, recipes
from shark.hunt.findings import Findings, read_hunt
from shark.hunt.plan import Plan
from shark.hunt.trial import Right, Trials
from shark.schema.case import Build
from shark.schema.failure import Failure
from shark.schema.hunt import Cause, Chain, Operand, Step
from shark.settings import from_words
from tests.hunt.test_found import FOUND
from tests.suite import needs_framework

pytestmark = [needs_framework("onnx"), pytest.mark.slow]


def plant(suite, script):
    """The script may edit the program, which is "$MLIR"."""
    own = 'case "$1" in *.mlir) MLIR=$(mktemp --suffix=.mlir); cp "$1" "$MLIR"; shift;;\n'
    own += '*) exec "$REAL" "$@";; esac'
    suite.wrap("iree-compile", f'{own}\n{script}\nexec "$REAL" "$MLIR" "$@"')


NEGATED = """sed -i 's/"onnx.Abs"/"onnx.Neg"/' "$MLIR" """


def hunt(suite, *words, programs=2):
    usual = ["--framework=onnx", "--seed=1", f"--programs={programs}", "-o", "found"]
    return suite.shark("hunt", *usual, *words)


def step(operator, call, operands, result):
    return Step(operator=operator, call=call, operands=operands, results=(result,))


def onnx_chain(*operators, element="f32"):
    values = [Operand(name=f"v{n}", type=element, shape=(3, 4)) for n in range(len(operators) + 1)]
    steps = (step(x, f"{x} (v{n})", (values[n],), values[n + 1]) for n, x in enumerate(operators))
    return Chain(framework="onnx", steps=tuple(steps), opset=21)


def trials(suite, *words):
    settings = from_words([*suite.options(), *words], tank_url="")
    return Trials(settings=settings, builds=[Build(iree=settings.iree_dir)], others={})


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_wrong_answer_is_reported_once_and_then_as_mended(suite, monkeypatch):
    plant(suite, NEGATED)
    with monkeypatch.context() as patch:
        patch.setattr(Findings, "reduce", interrupt)
        assert hunt(suite, "--operator=abs", "--operator=Identity", programs=4).status == 130
    ran = hunt(suite, "--operator=Abs", programs=0)
    assert ran.status == 1, ran.output
    assert "wrong answer: Abs" in ran.output and "new causes: 1" in ran.output
    assert "onnx.Abs" in Path("found/reports/wrong_onnx_Abs/README.md").read_text()
    [row] = read_rows(Path("found/found.csv"))
    assert [mark.stage for mark in row.xfails["cpu"]] == ["compare"]
    assert read_hunt(Path("found")).operators["onnx"]["Identity"].verdicts["cpu"].passed
    assert not list(suite.cache.glob("*/**/hunting*/*/*"))

    again = hunt(suite, "--operator=Abs", programs=1)
    assert again.status == 0 and "new causes: 0" in again.output and "mended" not in again.output

    plant(suite, """grep -q onnx.Abs "$MLIR" && kill -SEGV $$""")
    changed = hunt(suite, "--operator=Abs", programs=0)
    assert changed.status == 1 and "mended: wrong_onnx_Abs" in changed.output

    plant(suite, "")
    mended = hunt(suite, "--operator=Abs", programs=0)
    assert mended.status == 0 and "mended: crash_onnx_Abs" in mended.output
    assert not read_rows(Path("found/found.csv"))[1].xfails["cpu"]


def test_a_cause_that_does_not_show_in_the_same_release_is_not_mended(suite):
    plant(suite, """grep -q onnx.Abs "$MLIR" && kill -SEGV $$""")
    assert hunt(suite, "--operator=Abs", programs=1).status == 1
    shutil.rmtree(suite.tools)  # the installed compiler has the version that the script gave
    again = hunt(suite, "--operator=Abs", programs=0)
    assert "crash_onnx_Abs did not fail as before" in again.output
    assert "mended: " not in again.output and read_rows(Path("found/found.csv"))[0].xfails["cpu"]

    state = Path("found/hunt.json")
    state.write_text(state.read_text().replace('"compiler": "', '"compiler": "before '))
    assert "mended: crash_onnx_Abs" in hunt(suite, "--operator=Abs", programs=0).output


def test_a_findings_row_is_green_though_its_other_shape_is_refused(suite, monkeypatch):
    """In one static set, this program's products are all far below the tolerance."""
    chain = read_hunt(FOUND).causes["missing_onnx_ReduceProd"].chain
    monkeypatch.setattr(Trials, "of_plan", lambda self, _: (chain, self.of_chain(chain, False)))
    plant(suite, """grep -q onnx.ReduceProd "$MLIR" && kill -SEGV $$""")
    assert hunt(suite, "--operator=ReduceProd", programs=1).status == 1
    ran = suite.test("--models=found/found.csv", "--tank_url=")
    assert ran.status == 0 and [x["outcome"] for x in ran.results] == ["skipped", "xfailed"]


def test_a_cause_that_cannot_be_reduced_is_reported_whole(suite, monkeypatch):
    def refuse(*_, **__):
        raise NotReducible("it comes and goes")

    plant(suite, NEGATED)
    monkeypatch.setattr("shark.hunt.findings.reduce_failure", refuse)
    ran = hunt(suite, "--operator=Abs", programs=1)
    assert "not reduced: it comes and goes" in ran.output
    [cause] = read_hunt(Path("found")).causes.values()
    assert "fails at compare" in Path("found", cause.report, "README.md").read_text()


@pytest.mark.parametrize(("side", "status"), [("broken", 0), ("sound", 1)])
def test_against_reports_only_what_the_other_side_gets_right(suite, side, status):
    plant(suite, """grep -q onnx.Abs "$MLIR" && kill -SEGV $$""" if side == "broken" else "")
    other = suite.tools.rename(suite.root / "other")
    plant(suite, """grep -q onnx.Abs "$MLIR" && kill -SEGV $$""")
    ran = hunt(suite, "--operator=Abs", "--operator=Identity", f"--against={other}")
    assert ran.status == status, ran.output
    assert ("crash: Abs" in ran.output) == bool(status)


def test_a_failure_is_put_down_to_the_fewest_steps_that_show_it(suite):
    both = """grep -q onnx.Exp "$MLIR" && """ + NEGATED
    plant(suite, both)
    [found] = trials(suite).of_chain(onnx_chain("Tanh", "Abs", "Exp"), extreme=False).values()
    assert (found.kind, found.chain.operators) == ("wrong answer", ("Abs", "Exp"))
    assert trials(suite).of_chain(onnx_chain("Tanh", "Abs"), False) == {"cpu": Right(was_run=True)}


def test_a_jump_after_another_step_is_no_wrong_answer(suite):
    """A tanh may be 1 or just under, and its floor 1 or 0, so a hunt cannot tell that from this."""
    plant(suite, """grep -q onnx.Floor "$MLIR" && """ + NEGATED)
    assert "jump" in trials(suite).of_chain(onnx_chain("Abs", "Floor"), False)["cpu"]
    assert trials(suite).of_chain(onnx_chain("Floor", "Abs"), False)["cpu"].kind == "wrong answer"


@needs_framework("torch")
def test_a_nan_between_two_steps_is_no_wrong_answer_on_ordinary_inputs(suite):
    """A fault of the second step on NaN belongs to that step alone, and to extreme inputs."""
    x, y, z = (Operand(name=name, type="f32", shape=(3, 4), span=(0.5, 2)) for name in "xyz")
    root = step("sqrt", "torch.sqrt(x)", (x,), y)
    cleaned = step("nan_to_num", "torch.nan_to_num(y, 7.0)", (y,), z)
    chain = Chain(framework="torch", steps=(root, cleaned))
    plant(suite, """sed -i 's/7.000000e+00/8.000000e+00/' "$MLIR" """)
    assert "gives the next a NaN" in trials(suite).of_chain(chain, False)["cpu"]
    plant(suite, """sed -i 's/aten.sqrt/aten.exp/' "$MLIR" """)
    assert trials(suite).of_chain(chain, False)["cpu"].kind == "wrong answer"


def test_a_size_that_onnx_gives_in_two_ways_is_no_finding(suite):
    """The last window would start in the padding. Only opset 22 says that it is left out."""
    x, y, z = (Operand(name=name, type="f32", shape=(1, 2, 2, 2)) for name in "xyz")
    window = "ceil_mode=1, kernel_shape=[3,3], strides=[3,3], pads=[1,1,1,1]"
    pool = step("AveragePool", f"AveragePool <{window}> (x)", (x,), y)
    chain = Chain(framework="onnx", steps=(pool, step("Abs", "Abs (y)", (y,), z)), opset=20)
    plant(suite, NEGATED)
    assert "gives another size" in trials(suite).of_chain(chain, False)["cpu"]
    settled = dataclasses.replace(chain, opset=22)
    assert isinstance(trials(suite).of_chain(settled, False)["cpu"], Cause)


def test_a_hang_has_a_short_deadline(suite):
    plant(suite, "sleep 600")
    [found] = trials(suite, "--stage_timeout=1").of_chain(onnx_chain("Abs"), False).values()
    assert found.kind == "hang"


def test_a_wrong_answer_does_not_count_where_the_references_disagree(suite, monkeypatch):
    """Here the framework is the one that is wrong: its goldens are made of another operator."""
    written = recipes.recipe
    lying = """
import sys, onnxruntime
real = onnxruntime.InferenceSession
onnxruntime.InferenceSession = lambda x, *rest: real(x.replace(b"Abs", b"Neg"), *rest)
"""
    monkeypatch.setattr(recipes, "recipe", lambda chain: written(chain) + lying)
    outcomes = trials(suite).of_chain(onnx_chain("Abs"), extreme=False)
    assert outcomes == {"cpu": "the framework and the second reference disagree"}


@pytest.mark.parametrize(
    ("framework", "operator", "follower", "least"),
    [
        ("onnx", "Softmax", "Add", 180),
        pytest.param("torch", "softmax", "add", 600, marks=needs_framework("torch")),
        pytest.param("jax", "tanh", "add", 120, marks=needs_framework("jax")),
    ],
)
def test_each_table_gives_programs_that_a_seed_repeats(suite, framework, operator, follower, least):
    """The tables of torch and JAX are private names, which another version may move."""
    asked = trials(suite)
    assert len(asked.ask(framework, "draw:operators", dict[str, int], framework)) >= least
    plan = Plan(framework=framework, seed=3, operator=operator, length=2, followers=(follower,) * 4)
    chain, outcomes = asked.of_plan(plan)
    assert chain.operators == (operator, follower)
    assert outcomes == {"cpu": Right(was_run=True)}
    assert asked.ask(framework, "draw:draw", Chain, plan) == chain
    assert asked.ask(framework, "draw:draw", Chain, dataclasses.replace(plan, seed=4)) != chain


def test_causes_go_by_their_message_or_else_by_their_operators():
    def cause(kind, failure, *operators, site=""):
        return Cause(
            kind=kind,
            summary="",
            failure=failure,
            chain=onnx_chain(*operators),
            operations=operators,
            site=site,
            devices=("cpu",),
            compiler="",
        )

    said, other = (Failure("compile", "error", x) for x in ("no such type", "no such rank"))
    assert causes.is_same(cause("error", said, "Abs"), cause("error", said, "Neg"))
    assert not causes.is_same(cause("error", said, "Abs"), cause("error", other, "Abs"))
    wrong = Failure("compare", "error", "wrong values")
    assert causes.is_same(cause("wrong answer", wrong, "Abs"), cause("wrong answer", wrong, "Abs"))
    assert not causes.is_same(*(cause("wrong answer", wrong, x) for x in ("Abs", "Neg")))
    died = Failure("compile", "signal", "SIGSEGV")
    assert causes.is_same(*(cause("crash", died, x, site="a") for x in ("Abs", "Neg")))
    assert not causes.is_same(*(cause("crash", died, x, site=x) for x in ("Abs", "Neg")))


def test_what_would_make_a_hunt_pointless_or_lose_a_file_is_refused(suite):
    unknown = hunt(suite, "--operator=Abz")
    assert unknown.status == 2 and "close: Abs" in unknown.output
    Path("found/hunt.json").write_text(json.dumps({"format": 99}))
    assert hunt(suite).status != 0
    Path("found/hunt.json").unlink()
    Path("found/found.csv").write_text("mine")
    taken = hunt(suite)
    assert taken.status == 2 and "is not a hunt's" in taken.output
    assert Path("found/found.csv").read_text() == "mine"


def test_a_hunt_in_which_nothing_got_a_verdict_is_not_green(suite):
    suite.wrap("iree-compile", "echo 'Permission denied' >&2; exit 1")
    ran = hunt(suite, "--operator=Abs", programs=1)
    assert ran.status != 0 and "got a verdict; most often: machine" in ran.output
