"""What each case of a night is compared with and timed against."""

import dataclasses
import json
import shutil

import pytest

from shark.runs import archive
from shark.runs.nightly.bases import find_bases
from shark.runs.nightly.verdict import judge_night
from shark.runs.record import read_run
from shark.schema.changes import Latency
from shark.schema.night import Night, Reference, TimedCase, Trial
from shark.schema.toolchain import Toolchain
from shark.system.files import encode
from tests import stored_runs
from tests.builds import add_products, build, products
from tests.nights import run_night
from tests.programs import UNCOMPILABLE
from tests.stored_runs import result

CASE = "m_torch_static_cpu"


@pytest.mark.slow
def test_a_slowdown_is_caught_on_another_cpu_and_stays_red_until_it_is_accepted(suite):
    add_products(suite, "m", 128, 4, tags="heavy")
    suite.plain("other", cells={"tags": "light"})
    slow, runs = {"m": products(128, 24)}, f"--upload_url={suite.root / 'runs'}"
    assert run_night(suite, 1, build(suite, "1"))[0].status == 0
    ran, found = run_night(suite, 2, build(suite, "2"), "-m", "light")
    assert (ran.status, found["other"]["verdict"]) == (0, "identical"), ran.output
    assert "not selected: 1" in ran.output
    shutil.rmtree(suite.cache / "releases")
    ran, found = run_night(suite, 3, build(suite, "3", slow), cpu="Two")
    assert (ran.status, found["m"]["verdict"]) == (1, "slower"), ran.output
    assert found["m"]["note"].endswith("_n01") and "matmul_128x128x128_f32" in ran.output
    assert f"shark accept {runs} -- {CASE}" in (ran.folder / "summary.md").read_text()
    stored = archive.find_runs([str(suite.root / "runs")])
    assert find_bases(stored, [CASE])[CASE].base.commit == "n01"
    assert suite.shark("accept", runs, "typo").status == 2
    assert f"{CASE} is now timed against" in suite.shark("accept", runs, "--reason=meant").output
    ran, found = run_night(suite, 4, build(suite, "3", slow), cpu="Two")
    assert (ran.status, found["m"]["verdict"]) == (0, "identical"), ran.output


@pytest.mark.slow
def test_a_base_whose_build_is_damaged_is_undecided_and_is_replaced(suite):
    suite.plain("m")
    run_night(suite, 1, build(suite, "1"))
    [kept] = (suite.root / "runs/toolchains").iterdir()
    kept.write_bytes(kept.read_bytes()[:1000])
    ran, found = run_night(suite, 2, build(suite, "2"))
    assert (ran.status, found["m"]["verdict"]) == (0, "incomparable")
    assert "Undecided" in ran.output and "is damaged" in found["m"]["note"]
    bases = find_bases(archive.find_runs([str(suite.root / "runs")]), [CASE])[CASE]
    assert bases.base.commit == bases.anchor.commit == "n02"


class Nights:
    """Stored nights of one case, whose timings are exact."""

    def __init__(self, suite):
        self.suite, self.url, self.speeds = suite, str(suite.root / "runs"), {}

    def bases(self):
        return find_bases(archive.find_runs([self.url], required=False), [CASE]).get(CASE)

    def run(self, seconds, verdict=None):
        day, bases = len(self.speeds) + 1, self.bases()
        folder = stored_runs.write(self.suite.root / f"runs/2026-01-{day:02}_a", [result("m")], day)
        tonight = read_run(folder)
        now = Reference(tonight.run.started, "a", Toolchain("", str(day), "x"), (), ())
        self.speeds[now] = seconds

        def trial(old):
            ratio = seconds / self.speeds[old]
            exact = "slower" if ratio >= 1.05 else "faster" if ratio <= 1 / 1.05 else "no change"
            return Trial(old, Latency(CASE, verdict or exact, self.speeds[old], seconds))

        timed = {CASE: TimedCase(now, *map(trial, bases.references if bases else ()))}
        night = judge_night(tonight, tonight, timed, [], 0.05)
        (folder / "verdict.json").write_bytes(encode(night))
        return night.problems


def test_a_creep_is_caught_against_the_anchor(suite):
    nights = Nights(suite)
    problems = [nights.run(1.02**day) for day in range(5)]
    assert problems[:3] == [()] * 3
    assert problems[3:] == [(f"{CASE} is slower, against its anchor, 2026-01-01_a",)] * 2
    assert suite.shark("accept", f"--upload_url={nights.url}").status == 0
    assert not nights.run(1.02**5)
    assert "nothing to accept" in suite.shark("accept", f"--upload_url={nights.url}").output


def test_a_gain_is_kept_to_and_an_undecided_night_hides_nothing(suite):
    nights = Nights(suite)
    assert not any(map(nights.run, (2, 1, 1.04)))
    assert not nights.run(1.5, "inconclusive") and not nights.run(1.5, "incomparable")
    assert nights.run(1.5) == (f"{CASE} is slower, against its anchor, 2026-01-02_a",)


def test_an_acceptance_holds_though_the_next_night_was_under_way(suite):
    nights = Nights(suite)
    nights.run(1), nights.run(2), nights.run(2)
    late = (suite.root / "runs/2026-01-03_a").rename(suite.root / "late")
    assert suite.shark("accept", f"--upload_url={nights.url}", "--reason=why").status == 0
    late.rename(suite.root / "runs/2026-01-03_a")
    assert not nights.run(2)
    accepted = json.loads((suite.root / "runs/2026-01-02_a/accepted.json").read_text())
    assert accepted["items"][0]["reason"] == "why"


def test_a_damaged_verdict_is_skipped_and_named(suite, capsys):
    nights = Nights(suite)
    nights.run(1), nights.run(1)
    whole = encode(Night(1, (), None, {}))
    (suite.root / "runs/2026-01-02_a/verdict.json").write_bytes(whole[:20])
    assert str(nights.bases().base) == "2026-01-01_a"
    assert "2026-01-02_a/verdict.json is damaged" in capsys.readouterr().err


def test_a_one_model_upload_is_the_base_of_that_model_alone(suite):
    days = [
        [result("a", seconds=1), result("b", seconds=1), result("c"), result("gone")],
        [result("a", seconds=3)],
        [result("b", "skipped"), result("a", "failed")],
        [result("a", seconds=3), result("b", seconds=3), result("c")],
    ]
    for day, results in enumerate(days, 1):
        stored_runs.write(suite.root / f"runs/2026-01-0{day}_a", results, day)
    assert suite.shark("compare", "runs", "runs", "--json=out.json").status == 1
    found = json.loads((suite.root / "out.json").read_text())
    assert [(x["case"][0], x["verdict"]) for x in found["latency"]] == [
        *(("a", "no change"), ("b", "slower"))
    ]
    assert [x["case"] for x in found["vanished"]] == ["gone_torch_static_cpu"]


def test_a_case_has_vanished_only_if_the_list_has_lost_its_row(suite):
    base = read_run(stored_runs.write(suite.root / "base", [result("a"), result("b")]))
    tonight = read_run(stored_runs.write(suite.root / "new", [result("a")], 2))
    assert not judge_night(tonight, base, {}, [("a", "torch"), ("b", "torch")], 0.05).problems
    assert judge_night(tonight, base, {}, [("a", "torch")], 0.05).problems == (
        "b_torch_static_cpu has vanished: it is absent",
    )


def test_a_night_with_no_paired_timings_falls_back_on_stored_ones(suite):
    base, tonight = (
        read_run(stored_runs.write(suite.root / str(day), [result("m", seconds=day)], day))
        for day in (1, 3)
    )
    assert judge_night(tonight, base, {}, [], 0.05).problems == (
        f"{CASE} is slower, by stored timings",
    )
    old = Reference("2026-01-01", "a", Toolchain("", "x", "y"), ("data-tiling",), ())
    paired = TimedCase(
        dataclasses.replace(old, flags=()), Trial(old, Latency(CASE, "no change", 1, 1))
    )
    night = judge_night(tonight, base, {CASE: paired}, [], 0.05)
    assert not night.problems and "flags have changed" in night.changes.latency[0].note


@pytest.mark.slow
def test_a_night_reduces_its_new_failures_once_for_each_cause(suite):
    suite.plain("a", UNCOMPILABLE)
    suite.plain("b", UNCOMPILABLE)
    ran, _ = run_night(suite, 1, build(suite, "1"))
    assert ran.status == 1 and "(and 1 more with its failure) is reduced to" in ran.output, (
        ran.output
    )
    [report] = suite.root.glob("shark_nightly/reduced/*/README.md")
    assert "unrealized_conversion_cast" in report.read_text()
    assert "### Reduced" in (ran.folder / "summary.md").read_text()
