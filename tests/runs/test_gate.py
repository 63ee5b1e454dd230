"""shark gate, on real IREE behind scripts that break it or make it do more work."""

import dataclasses
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from shark.report.comparison import headline
from shark.runs.gate import read_gate
from shark.system.files import encode
from shark.toolchain.generated import differences
from shark.toolchain.tools import Tools
from tests import stored_runs
from tests.builds import OTHER_BYTES, add_products, build, products
from tests.programs import BF16, DOUBLE, UNCOMPILABLE, X, binary

RANDOM = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
TWO_KERNELS = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %0 = arith.addf %x, %x : tensor<4xf32>
  %1 = util.optimization_barrier %0 : tensor<4xf32>
  %2 = {} %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}}"""


def gate(suite, base, new, *words):
    words = ["--device=cpu", "-k", "static", "--markdown=out.md", "--json=out.json", *words]
    ran = suite.shark("gate", *suite.options(), *words, "--", base, new, options=False)
    found = suite.root / "out.json"
    cases = json.loads(found.read_text())["cases"] if found.exists() else []
    return ran, {case["id"].removesuffix("_torch_static_cpu"): case for case in cases}


def rerun(suite, command):
    words = shlex.split(command)[1:]
    return suite.shark(words[0], f"--local_tank_cache={suite.cache}", *words[1:], options=False)


@pytest.mark.slow
def test_identical_modules_are_checked_on_both_sides_and_not_timed(suite):
    suite.entry("m", inputs=[X])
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
    suite.entry("m")
    base, new = build(suite, "base"), build(suite, "new")
    (new / "iree-benchmark-module").write_text('#!/bin/sh\n[ "$1" = --version ] || kill -SEGV $$')
    (new / "iree-benchmark-module").chmod(0o755)
    ran, cases = gate(suite, base, new)
    assert (ran.status, cases["m"]["new"]) == (1, "failed at benchmark"), ran.output
    assert "--paired" in cases["m"]["command"]
    ran, cases = gate(suite, new, base)
    assert (ran.status, cases["m"]["latency"]["verdict"]) == (0, "incomparable")
    assert "Undecided in 1 case" in ran.output and "of any size" in ran.output


@pytest.mark.slow
def test_what_broke_is_told_from_what_was_broken_and_its_command_shows_it(suite):
    suite.entry("a<b>", TWO_KERNELS.format("math.absf"))
    suite.entry("old", UNCOMPILABLE)
    suite.entry("known", UNCOMPILABLE, cells={"xfail_cpu": "compile"})
    suite.entry("mended", UNCOMPILABLE, cells={"xfail_cpu": "compile"})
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
    assert markdown.startswith("## Regressed in 2 of 4 cases: 1 newly failing")
    assert r"**a\<b\>" in markdown and Tools().compiler_version()[:10] in markdown
    again = rerun(suite, cases["a<b>"]["command"])
    assert again.status == 1 and "failed at compare" in again.output
    assert gate(suite, base, new, "-k", "static and (old or known)")[0].status == 0


@pytest.mark.slow
def test_a_slowdown_is_named_with_its_dispatch_and_a_gain_is_no_alarm(suite):
    add_products(suite, "m", 128, 4)
    suite.entry("untouched")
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
    assert "give a --budget above" in ran.output and "shark_gate/summary.md" in ran.output
    assert "No regression" not in ran.output + (suite.root / "out.md").read_text()


@pytest.mark.slow
def test_shards_merge_into_one_gate(suite):
    suite.entry("a")
    suite.entry("b")
    base, new = build(suite, "base"), build(suite, "new", {"b": binary("arith.mulf")})
    for n in (1, 2, 3):
        ran, _ = gate(suite, base, new, f"--shard={n}/3", f"--results_dir=part{n}")
        assert ran.status == (n == 2), ran.output
    ran = suite.shark("merge", "part1", "part2", "part3", "-o", "whole")
    assert (
        ran.status == 1 and "Regressed in 1 of 2 cases: 1 newly failing, 1 identical" in ran.output
    )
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
    suite.entry("m", goldens=[2 * X])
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


def test_dispatches_are_matched_though_renumbered():
    base = {"f_dispatch_0_conv": "a", "f_dispatch_1_matmul": "b", "f_dispatch_2_softmax": "c"}
    new = {"f_dispatch_0_pack": "x", "f_dispatch_1_conv": "a", "f_dispatch_2_matmul": "y"}
    assert dataclasses.astuple(differences(base, new)) == (
        *(("f_dispatch_2_matmul",), ("f_dispatch_0_pack",), ("f_dispatch_2_softmax",), 1),
    )


@pytest.mark.slow
def test_debug_information_changes_no_dispatch(suite):
    suite.entry("m", TWO_KERNELS.format("math.absf"))
    ran, cases = gate(suite, "None", OTHER_BYTES, "--budget=0.1")
    assert cases["m"]["dispatches"] == {"changed": [], "added": [], "removed": [], "same": 2}
    assert "no dispatch differs" in ran.output


REJECTIONS = {
    "parse": 'echo "a.mlir:1:1: error: expected operation name" >&2; exit 1',
    "crash": "kill -SEGV $$",
}


@pytest.mark.slow
@pytest.mark.parametrize("script", REJECTIONS.values(), ids=REJECTIONS)
def test_a_base_that_rejects_everything_fixes_nothing(suite, script):
    suite.entry("a")
    suite.entry("b")
    base, new = build(suite, "base", script=script), build(suite, "new")
    for n in (1, 2):
        ran, _ = gate(suite, base, new, f"--shard={n}/2", f"--results_dir=part{n}")
        assert "Undecided in 1 case: 1 not compared" in ran.output, ran.output
    whole, cases = gate(suite, base, new)
    merged = suite.shark("merge", "part1", "part2", "-o", "merged")
    only_shard, _ = gate(suite, base, new, "--shard=1/1", "--results_dir=only")
    compared = suite.shark("compare", "shark_gate/base", "shark_gate/new")
    for ran in (whole, merged, only_shard, compared):
        assert ran.status == 1 and "Failed: 2 not compared" in ran.output, ran.output
        assert "nothing was checked" in ran.output and "fixed" not in ran.output
    assert "builds/base" in cases["a"]["command"]


@pytest.mark.slow
def test_a_fix_is_told_from_an_entry_that_the_base_cannot_parse(suite):
    suite.entry("mended")
    suite.entry("newer")
    base = build(suite, "base", {"mended": UNCOMPILABLE, "newer": "newer.op"})
    ran, cases = gate(suite, base, build(suite, "new"))
    assert (cases["mended"]["finding"], cases["newer"]["finding"]) == ("fixed", "not compared")
    assert ran.status == 0 and "Undecided in 1 of 2 cases: 1 not compared, 1 fixed" in ran.output
    ran, _ = gate(suite, base, build(suite, "new"), "-k", "static and mended")
    assert ran.status == 0 and "No regression in 1 case: 1 fixed" in ran.output


@pytest.mark.slow
def test_a_failure_under_flags_is_shown_again_by_a_check(suite):
    suite.entry(
        "m",
        products(16, 1),
        [RANDOM, RANDOM],
        [RANDOM @ RANDOM],
        cells={"atol": "1e-4", "rtol": "1e-4"},
    )
    _, cases = gate(suite, "None", " ".join(BF16))
    assert cases["m"]["finding"] == "new failure" and cases["m"]["command"].startswith(
        "shark check"
    )
    assert "failed at compare" in rerun(suite, cases["m"]["command"]).output


@pytest.mark.slow
def test_a_gate_and_its_merge_replace_only_their_own_files(suite):
    suite.entry("m")
    tested = stored_runs.write(suite.root / "shark_results", [stored_runs.result("other")])
    before = {path: path.read_bytes() for path in tested.iterdir()}
    assert gate(suite, "None", "None", "--results_dir=part", "--shard=1/1")[0].status == 0
    assert suite.shark("merge", "part").status == 0
    assert gate(suite, "None", "None")[0].status == 0
    assert {path: path.read_bytes() for path in tested.iterdir()} == before
    assert gate(suite, "None", "None", "-k", "mistyped")[0].status == 1
    assert len(read_gate(suite.root / "shark_gate").cases) == 1

    for name in ("summary.md", "gate.json", "base/results.jsonl"):
        (mine := suite.root / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        mine.write_text("mine")
        for ran in (
            gate(suite, "None", "None", "--results_dir=mine")[0],
            suite.shark("merge", "part", "-o", "mine"),
        ):
            assert ran.status == 2 and name in ran.output and mine.read_text() == "mine"
        mine.unlink()


def test_a_gate_that_release_acbca88_stored_opens_whole():
    folder = Path(__file__).parent / "acbca88"
    stored, found = json.loads((folder / "gate.json").read_text()), read_gate(folder)
    for case in stored["cases"]:
        if case["latency"] and case["latency"]["shift"]:
            del case["latency"]["shift"]["p"]  # always 1 in a gate
    again = json.loads(encode(found))
    assert {key: again[key] for key in stored} == stored
    assert headline(found).startswith("Regressed in 2 of 3 cases: 1 newly failing, 1 slower")
