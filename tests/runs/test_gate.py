"""shark gate, on real IREE behind scripts that break it or make it do more work."""

import dataclasses
import json
import shlex
import shutil

import pytest

from shark.report.gate import gate_markdown, headline
from shark.runs.gate import findings
from shark.runs.gate.stored import read_gate
from shark.schema.changes import Latency, Shift
from shark.schema.failure import Distance, Failure
from shark.schema.gate import Gate, GateCase, GateSide
from shark.schema.toolchain import Toolchain
from shark.toolchain.generated import differences
from shark.toolchain.tools import Tools
from tests.builds import OTHER_BYTES, add_products, build, products
from tests.programs import DOUBLE, UNCOMPILABLE, X, binary
from tests.stored_runs import result

TWO_KERNELS = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %0 = arith.addf %x, %x : tensor<4xf32>
  %1 = util.optimization_barrier %0 : tensor<4xf32>
  %2 = {} %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}}"""


def gate(suite, base, new, *words):
    words = ["--device=cpu", "-k", "static", "--markdown=out.md", "--json=out.json", *words]
    ran = suite.finish(suite.start("gate", *suite.options(), *words, "--", base, new))
    found = suite.root / "out.json"
    cases = json.loads(found.read_text())["cases"] if found.exists() else []
    return ran, {case["id"].removesuffix("_torch_static_cpu"): case for case in cases}


def rerun(suite, command):
    words = shlex.split(command)[1:]
    return suite.finish(suite.start(words[0], f"--local_tank_cache={suite.cache}", *words[1:]))


@pytest.mark.slow
def test_identical_modules_are_checked_on_both_sides_and_not_timed(suite):
    suite.plain("m")
    runs, timings = suite.spy("iree-run-module"), suite.spy("iree-benchmark-module")
    idle = "--iree-llvmcpu-use-fast-min-max-ops"
    ran, cases = gate(suite, "None", idle)
    assert ran.status == 0 and "No regression in 1 case: 1 identical" in ran.output, ran.output
    assert (len(runs()), timings()) == (2, [])
    assert "compile time" in [figure["what"] for figure in cases["m"]["figures"]]
    # Other run flags are enough for a timing, and a cached compile's time is not compared.
    ran, cases = gate(suite, "None", "--device_allocator=caching", "--budget=0.5")
    assert cases["m"]["latency"]["verdict"] != "identical" and timings()
    assert "compile time" not in [figure["what"] for figure in cases["m"]["figures"]]


@pytest.mark.slow
def test_another_runtime_is_timed_and_one_that_crashes_in_the_timing_is_a_new_failure(suite):
    suite.plain("m")
    base, new = build(suite, "base"), build(suite, "new")
    (new / "iree-benchmark-module").write_text('#!/bin/sh\n[ "$1" = --version ] || kill -SEGV $$')
    (new / "iree-benchmark-module").chmod(0o755)
    ran, cases = gate(suite, base, new)
    assert (ran.status, cases["m"]["new"]) == (1, "failed at benchmark"), ran.output
    ran, cases = gate(suite, new, base)
    assert (ran.status, cases["m"]["latency"]["verdict"]) == (0, "incomparable")
    assert "Undecided in 1 case" in ran.output and "of any size" in ran.output


@pytest.mark.slow
def test_what_broke_is_told_from_what_was_broken_and_its_command_shows_it(suite):
    suite.plain("a<b>", TWO_KERNELS.format("math.absf"))
    suite.plain("old", UNCOMPILABLE)
    suite.plain("known", UNCOMPILABLE, cells={"xfail_cpu": "compile"})
    suite.plain("mended", UNCOMPILABLE, cells={"xfail_cpu": "compile"})
    base = build(suite, "base")
    new = build(suite, "new", {"a?b*": TWO_KERNELS.format("math.exp"), "mended": DOUBLE})
    ran, cases = gate(suite, base, new, "-n2")
    assert ran.status == 1 and {name: case["finding"] for name, case in cases.items()} == {
        "a<b>": "new failure",
        "old": "fails on both sides",
        "known": "known failure",
        "mended": "mark no longer holds",
    }
    differ = cases["a<b>"]["dispatches"]
    assert (differ["changed"], differ["same"]) == (["forward_dispatch_1_elementwise_4_f32"], 1)
    markdown = (suite.root / "out.md").read_text()
    assert markdown.startswith("## Regressed in 4 cases: 1 newly failing")
    assert r"**a\<b\>" in markdown and Tools().compiler_version()[:10] in markdown
    again = rerun(suite, cases["a<b>"]["command"])
    assert again.status == 1 and "failed at compare" in again.output
    assert gate(suite, base, new, "-k", "static and (old or known)")[0].status == 0


@pytest.mark.slow
def test_a_slowdown_is_named_with_its_dispatch_and_a_gain_is_no_alarm(suite):
    add_products(suite, "m", 128, 4)
    suite.plain("untouched")
    base, new = build(suite, "base"), build(suite, "new", {"m": products(128, 24)})
    ran, cases = gate(suite, base, new)
    assert ran.status == 1 and "1 slower, 1 identical" in ran.output, ran.output
    assert [each["what"] for each in cases["m"]["moved"]] == ["matmul_128x128x128_f32"]
    counts = {"case": cases["m"]["id"], "what": "dispatches", "unit": "", "base": 4, "new": 24}
    assert counts in cases["m"]["figures"]
    assert rerun(suite, cases["m"]["command"]).status == 1
    ran, cases = gate(suite, new, base)
    assert (ran.status, cases["m"]["latency"]["verdict"]) == (0, "faster")
    # With no time for a verdict, the same slowdown is undecided, and never "no regression".
    ran, cases = gate(suite, base, new, "--budget=0.1")
    assert ran.status == 0 and "1 timing is undecided" in ran.output
    assert "No regression" not in ran.output + (suite.root / "out.md").read_text()


@pytest.mark.slow
def test_shards_merge_into_one_gate(suite):
    suite.plain("a")
    suite.plain("b")
    base, new = build(suite, "base"), build(suite, "new", {"b": binary("arith.mulf")})
    for n in (1, 2, 3):
        ran, _ = gate(suite, base, new, f"--shard={n}/3", f"--results_dir=part{n}")
        assert ran.status == (n == 2), ran.output
    ran = suite.shark("merge", "part1", "part2", "part3", "-o", "whole")
    assert ran.status == 1 and "Regressed in 2 cases: 1 newly failing, 1 identical" in ran.output
    assert read_gate(suite.root / "whole").false_alarm == pytest.approx(0.01)
    assert "New failures" in (suite.root / "whole/summary.md").read_text()
    assert suite.shark("compare", "whole/base", "whole/new").status == 1
    ran = suite.shark("merge", "part1", "part3")
    assert ran.status == 1 and "shard 2/3 is missing" in ran.output
    gate(suite, base, build(suite, "other", flags=OTHER_BYTES), "--shard=3/3", "--results_dir=odd")
    assert "different builds" in suite.shark("merge", "part1", "part2", "odd").output
    (suite.root / "part2/gate.json").unlink()
    assert "not hold a finished gate" in suite.shark("merge", "part1", "part2", "part3").output


@pytest.mark.slow
def test_a_gate_that_checked_nothing_fails_and_bad_words_are_refused(suite):
    suite.plain("m", goldens=[2 * X])
    for words, new, said in [
        (["-k", "("], "None", "-k"),
        ([], "./no/such/build", "no folder or release"),
        ([], suite.tank, "holds none of IREE's tools"),
    ]:
        ran, _ = gate(suite, "None", new, *words)
        assert ran.status == 2 and said in ran.output, ran.output
    ran, _ = gate(suite, "None", "None", "-k", "absent")
    assert ran.status == 1 and "nothing was checked" in ran.output
    shutil.rmtree(suite.tank / "m_torch")
    ran, cases = gate(suite, "None", "None")
    assert (ran.status, cases["m"]["finding"]) == (1, "not checked")


def failed(stage="compile", cause="error", outcome="failed", error=None, **facts):
    outputs = {"0": Distance(error, None)} if error else {}
    failure = Failure(stage, "error", facts.pop("said", "no"), outputs)
    return result("m", outcome, stage=stage, cause=cause, failure=failure, **facts)


PASSED, XPASSED = result("m"), result("m", "xpassed", reached="compare")


@pytest.mark.parametrize(
    ("base", "new", "finding", "red"),
    [
        (PASSED, PASSED, "passes", False),
        (failed(), PASSED, "fixed", False),
        (failed(), failed(said="reworded"), "fails on both sides", False),
        (failed(), failed(cause="crash"), "new failure", True),
        (failed(), failed("compare"), "new failure", True),
        (failed("compare", error=1), failed("compare", error=2), "fails on both sides", False),
        (failed("compare", error=1), failed("compare", error=100), "new failure", True),
        (failed(outcome="xfailed"), failed("run"), "mark no longer holds", True),
        (XPASSED, XPASSED, "fails on both sides", False),
        (XPASSED, failed(outcome="xfailed"), "newly marked", False),
        (PASSED, result("m", "skipped"), "new failure", True),
        (PASSED, failed(cause="setup"), "new failure", True),
        (PASSED, failed(cause="machine"), "not checked", True),
        (failed("fetch"), failed("fetch"), "not checked", False),
    ],
)
def test_findings(base, new, finding, red):
    found = findings.judge(base, new)
    assert (found.finding, bool(found.red or findings.problems([(base, new)]))) == (finding, red)


def test_dispatches_are_matched_though_renumbered():
    base = {"f_dispatch_0_conv": "a", "f_dispatch_1_matmul": "b", "f_dispatch_2_softmax": "c"}
    new = {"f_dispatch_0_pack": "x", "f_dispatch_1_conv": "a", "f_dispatch_2_matmul": "y"}
    assert dataclasses.astuple(differences(base, new)) == (
        *(("f_dispatch_2_matmul",), ("f_dispatch_0_pack",), ("f_dispatch_2_softmax",), 1),
    )


def test_a_report_says_what_could_hide_and_fits_a_comment():
    def of(*cases):
        side = GateSide("x", Toolchain("1", "ab", "cd"))
        return Gate(1, side, side, 0.05, 0.01, 60, cases)

    def timed(verdict, high):
        latency = Latency("m", verdict, 1, 1, Shift(1, (0.9, high)), pairs=((1, 1),))
        return GateCase("m", "passes", "passed", "passed", latency=latency)

    assert headline(of(timed("not slower", 1.04))) == "No regression in 1 case"
    assert headline(of(timed("inconclusive", 1.08), timed("inconclusive", 1.31))) == (
        "Undecided in 2 cases; 2 timings are undecided, "
        "and a slowdown of up to 31.0% could be hiding"
    )
    broken = GateCase("m", "new failure", "passed", "failed", "@team " * 200, "shark ```")
    text = gate_markdown(of(*[broken] * 5000))
    assert len(text) < 65_536 and "more, in gate.json" in text
    assert " @team" not in text and "``````sh" in text
