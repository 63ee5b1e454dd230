"""What each case of a night is compared with and timed against."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from shark.errors import SharkError
from shark.runs import archive, record
from shark.runs.nightly.bases import read_history
from shark.runs.nightly.close import judge_night
from shark.runs.nightly.timing import earlier_build
from shark.runs.record import read_run
from shark.schema.case import Build, Case
from shark.schema.changes import Latency, RatioEstimate, Toolchain
from shark.schema.night import Night, PartTimings, Reference, TimedCase, Trial
from shark.schema.row import Row
from shark.system.files import encode
from shark.toolchain.tools import Tools
from tests import stored_runs
from tests.builds import add_products, build, products
from tests.nights import run_night
from tests.programs import UNCOMPILABLE
from tests.stored_runs import result

CASE = "m_torch_static_cpu"


def history(suite):
    return read_history(archive.find_runs([str(suite.root / "runs")], required=False))


@pytest.mark.slow
@pytest.mark.long
def test_a_slowdown_is_caught_on_another_cpu_and_stays_red_until_it_is_accepted(suite):
    add_products(suite, "m", 128, 4, tags="heavy")
    suite.entry("other", cells={"tags": "light"})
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
    assert history(suite).cases[CASE].bases.base.commit == "n01"
    assert suite.shark("accept", runs, "typo").status == 2
    assert f"{CASE} is now timed against" in suite.shark("accept", runs, "--reason=meant").output
    ran, found = run_night(suite, 4, build(suite, "3", slow), cpu="Two")
    assert (ran.status, found["m"]["verdict"]) == (0, "identical"), ran.output
    # The first build is still the anchor of `other`, and no case needs the second.
    kept = len(list(suite.root.glob("kept/toolchains/*")))
    assert kept == 2 and not (suite.root / "runs/toolchains").exists()


@pytest.mark.slow
def test_a_base_whose_build_is_damaged_is_undecided_and_is_replaced(suite):
    suite.entry("m")
    run_night(suite, 1, build(suite, "1"))
    [kept] = (suite.root / "kept/toolchains").iterdir()
    kept.write_bytes(kept.read_bytes()[:1000])
    ran, found = run_night(suite, 2, build(suite, "2"))
    assert (ran.status, found["m"]["verdict"]) == (0, "incomparable")
    assert "Undecided" in ran.output and "is damaged" in found["m"]["note"]
    bases = history(suite).cases[CASE].bases
    assert bases.base.commit == bases.anchor.commit == "n02"


@pytest.mark.slow
@pytest.mark.long
def test_a_module_that_fails_only_in_the_paired_timing_makes_the_night_red(suite):
    suite.entry("m")
    timing = suite.root / "timing"  # the base compiles only once tonight's own tests are over
    run_night(suite, 1, build(suite, "1", script=f"touch {timing}"))
    timing.unlink()
    shutil.rmtree(suite.cache / "modules")
    tool = build(suite, "2") / "iree-benchmark-module"
    crash = f'[ "$1" != --version ] && [ -e {timing} ] && kill -SEGV $$'
    tool.write_text(f'#!/bin/sh\n{crash}\nexec {Tools().path(tool.name)} "$@"')
    tool.chmod(0o755)
    ran, _ = run_night(suite, 2, tool.parent)
    assert ran.status == 1 and f"{CASE} failed while it was timed" in ran.output, ran.output
    assert "passed → failed at benchmark" in ran.output
    pages = (suite.root / "shark_nightly/site/nights").glob("*/night.js")
    assert sum("FAIL benchmark" in page.read_text() for page in pages) == 1
    ran, found = run_night(suite, 3, build(suite, "3"))
    assert ran.status == 0 and found["m"]["note"].endswith("_n01"), ran.output


@pytest.mark.slow
@pytest.mark.parametrize("keep_builds", [False, True])
def test_no_build_is_run_from_the_store_of_results(suite, keep_builds):
    suite.entry("m")
    run_night(suite, 1, build(suite, "1", script=f"touch {suite.root / 'ran'}"))
    (suite.root / "kept/toolchains").rename(suite.root / "runs/toolchains")
    (suite.root / "ran").unlink()
    shutil.rmtree(suite.cache / "modules")
    ran, found = run_night(suite, 2, build(suite, "2"), keep_builds=keep_builds)
    assert (ran.status, found["m"]["verdict"]) == (0, "incomparable"), ran.output
    assert not (suite.root / "ran").exists()
    said = ran.output, (ran.folder / "summary.md").read_text()
    assert [("no paired timing" in text) for text in said] == [not keep_builds] * 2


@pytest.mark.parametrize("place", ["runs", "runs/builds"])
def test_builds_are_not_kept_among_the_results(suite, place):
    ran = suite.shark("nightly", "--upload_url=runs", f"--builds_url={place}")
    assert ran.status == 2 and "keep builds elsewhere" in ran.output


def with_stored_flags(flags=(), run_flags=()):
    row = Row("m", "torch", flags=("--iree-llvmcpu-embedded-linker-path=/ours/lld",))
    old = Reference("", "", Toolchain("", "x", "y"), flags, run_flags)
    case = Case(row, "static", Build())
    case = case.built_as(earlier_build(case, old))
    return [*case.flags, *case.run_flags]


@pytest.mark.parametrize(
    "flag",
    [
        "--iree-llvmcpu-embedded-linker-path=/tmp/theirs",
        "--iree-llvmcpu-embedded-linker-path=true",
        "--iree-llvmcpu-embedded-linker-path",
        "--iree-hal-preprocess-executables-with=id",
        "--iree-opt-level=O2 --iree-load-plugin=x",
        "--executable_plugin=theirs.so",
        "--flagfile=1",
        "@flags",
    ],
)
def test_a_stored_flag_that_could_name_a_program_is_not_used(flag):
    for flags in ({"flags": (flag,)}, {"run_flags": (flag,)}):
        with pytest.raises(SharkError, match="could name a program"):
            with_stored_flags(**flags)


def test_stored_presets_switches_and_the_rows_own_flags_are_used():
    flags = ("data-tiling", "--iree-opt-level=O3", "--iree-llvmcpu-embedded-linker-path=/ours/lld")
    run_flags = ("--device_allocator=caching", "--task_worker_spin_us=100")
    assert with_stored_flags(flags, run_flags) == [*flags, *run_flags]
    assert with_stored_flags(("--iree-opt-data-tiling",)) == ["--iree-opt-data-tiling=true"]


class Nights:
    """Nights of one case, whose timings are exact. Each is closed by the command."""

    def __init__(self, suite):
        self.suite, self.url, self.speeds, self.count = suite, str(suite.root / "runs"), {}, 0

    def time(self, seconds, verdict=None, day=None, paired=True, **facts):
        """Returns the folder of the night's one part. The verdict "lost" is of a lost build."""
        self.count += 1
        results = [result("m", seconds=seconds, **facts)]
        part = self.suite.root / f"part{self.count}"
        stored_runs.write(part, results, day or self.count, commit=f"n{self.count}")
        run = read_run(part).run
        now = Reference(run.started, run.commit, Toolchain("", str(self.count), "x"), (), ())
        self.speeds[now] = seconds

        def trial(old):
            if verdict in ("lost", "incomparable"):
                return Trial(old, Latency(CASE, "incomparable", None, None), (), verdict == "lost")
            ratio = seconds / self.speeds[old]
            exact = "slower" if ratio >= 1.05 else "faster" if ratio <= 1 / 1.05 else "no change"
            estimate = RatioEstimate(ratio, (ratio, ratio))
            return Trial(old, Latency(CASE, verdict or exact, self.speeds[old], seconds, estimate))

        if paired:
            timed = {CASE: TimedCase(now, *map(trial, history(self.suite).references(CASE)))}
            record.folder(part).write(record.PAIRED, encode(PartTimings(1, timed)))
        return part

    def close(self, part):
        ran = self.suite.shark(
            "nightly", f"--upload_url={self.url}", "--close", part, options=False
        )
        verdict = json.loads((self.suite.root / "shark_nightly/results/verdict.json").read_text())
        assert ran.status == bool(verdict["problems"]) and "dashboard" in ran.output, ran.output
        self.output = ran.output
        return " ".join(verdict["problems"])

    def run(self, *arguments, **more):
        return self.close(self.time(*arguments, **more))

    def accept(self, *words):
        return self.suite.shark("accept", f"--upload_url={self.url}", *words).output


@pytest.fixture
def nights(suite):
    return Nights(suite)


def test_a_creep_is_caught_against_the_anchor(nights):
    problems = [nights.run(1.02**day) for day in range(5)]
    assert not any(problems[:3])
    assert all("against its anchor, 2026-01-01_n1" in each for each in problems[3:])
    assert "is now timed against" in nights.accept()
    assert not nights.run(1.02**5)
    assert "nothing to accept" in nights.accept()


def test_a_gain_is_kept_to_and_an_undecided_night_hides_nothing(nights):
    assert not any(map(nights.run, (2, 1, 1.04)))
    assert not nights.run(1.2, "inconclusive") and not nights.run(1.2, "incomparable")
    assert "against its anchor, 2026-01-02_n2" in nights.run(1.2)


@pytest.mark.parametrize("paired", [True, False])
def test_a_night_whose_clock_was_ahead_is_still_a_base(nights, paired):
    assert not nights.run(1, day=30, paired=paired)
    assert "is slower" in nights.run(4.43, day=2, paired=paired)
    nights.accept()
    assert not nights.run(4.43, day=1, paired=paired)
    assert "is slower" in nights.run(9, day=3, paired=paired)


@pytest.mark.parametrize(
    "night",
    [
        {"verdict": "lost"},
        {"verdict": "incomparable"},
        {"verdict": "inconclusive"},
        {"paired": False},
    ],
)
@pytest.mark.slow
def test_a_slowdown_stands_through_nights_that_cannot_time_it(nights, night):
    assert not nights.run(1) and nights.run(1.1)
    for _ in range(2):
        assert "since 2026-01-02_n2: no timing has shown" in nights.run(1.1, **night)
    assert f"-- {CASE}" in nights.output
    assert "is now timed against" in nights.accept()
    assert not nights.run(1.1, **night) and not nights.run(1.1)


def test_a_standing_slowdown_ends_when_it_is_mended(nights):
    assert [bool(nights.run(*x)) for x in ([1], [1.1], [1, "incomparable"], [1], [1, "lost"])] == [
        *(False, True, True, False, False)
    ]


@pytest.mark.parametrize("night", [{"paired": False}, {"verdict": "lost"}])
def test_a_gross_slowdown_is_caught_and_stands_without_paired_timing(suite, nights, night):
    assert not nights.run(1, **night)
    assert "by stored timings" in nights.run(4, **night)
    archive.upload(nights.time(4, paired=False), nights.url, "")  # not a night's
    assert nights.run(4, **night)
    assert "no timing has shown" in nights.run(4, machine="another", **night)
    assert not nights.run(1, **night)


@pytest.mark.parametrize("lost", ["2026-01-01_n1", "*/results.jsonl"])
def test_a_slowdown_stands_though_the_stored_base_is_removed(suite, nights, lost):
    nights.run(1, paired=False), nights.run(4, paired=False)
    for path in list((suite.root / "runs").glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert "no timing has shown" in nights.run(4, paired=False)


def test_an_acceptance_holds_though_the_next_night_was_under_way(suite, nights):
    nights.run(1), nights.run(2)
    under_way = nights.time(2)
    nights.accept("--reason=why")
    nights.close(under_way)
    assert not nights.run(2, paired=False) and not nights.run(2)
    accepted = json.loads((suite.root / "runs/2026-01-02_n2/accepted.json").read_text())
    assert accepted["items"][0]["reason"] == "why"


def test_a_damaged_verdict_is_skipped_and_named(suite, nights):
    nights.run(1), nights.run(1)
    whole = encode(Night(1, (), None, {}))
    (suite.root / "runs/2026-01-02_n2/verdict.json").write_bytes(whole[:20])
    assert "2026-01-02_n2/verdict.json is damaged" in nights.accept()
    assert str(history(suite).cases[CASE].bases.base) == "2026-01-01_n1"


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
    [problem] = judge_night(tonight, base, {}, [], 0.05).problems
    assert problem.startswith(f"{CASE} is slower") and problem.endswith("by stored timings")
    old = Reference("2026-01-01", "a", Toolchain("", "x", "y"), ("data-tiling",), ())
    paired = TimedCase(
        dataclasses.replace(old, flags=()), Trial(old, Latency(CASE, "no change", 1, 1))
    )
    night = judge_night(tonight, base, {CASE: paired}, [], 0.05)
    assert not night.problems and "flags have changed" in night.changes.latencies[0].note


@pytest.mark.slow
@pytest.mark.parametrize("words", [(), ("--upload_models",)])
@pytest.mark.long
def test_a_night_reduces_its_new_failures_once_for_each_cause(suite, words):
    suite.entry("a", UNCOMPILABLE)
    suite.entry("b", UNCOMPILABLE)
    theirs = [suite.root / "shark_nightly" / x for x in ("part/a.step", "reduced/data/a.csv")]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("precious")
    ran, _ = run_night(suite, 1, build(suite, "1"), *words)
    assert ran.status == 1, ran.output
    assert "(and 1 more with its failure) is reduced to" in ran.output
    [report] = suite.root.glob("shark_nightly/reduced/*/README.md")
    assert "unrealized_conversion_cast" in report.read_text()
    assert "### Reduced" in (ran.folder / "summary.md").read_text()
    assert all(path.exists() for path in theirs)
    for place in ("runs", "shark_nightly/results", "shark_nightly/site"):
        files = list((suite.root / place).rglob("*"))
        zipped = (x for path in files if path.suffix == ".zip" for x in ZipFile(path).namelist())
        suffixes = {Path(name).suffix for name in (*files, *zipped)}
        assert bool(suffixes & {".mlir", ".mlirbc", ".npy", ".bin", ".irpa"}) == bool(words), place
    assert list(suite.root.glob("runs/*/reduced/*/README.md"))

    suite.entry("a"), suite.entry("b")
    ran, _ = run_night(suite, 2, build(suite, "2"))
    assert ran.status == 0 and not report.exists() and all(path.exists() for path in theirs)


@pytest.mark.parametrize(
    "name", ["snapshot", "results/summary.md", "part/run.json", "site/index.html"]
)
def test_a_night_that_would_replace_a_file_of_the_users_does_not_start(suite, name):
    suite.entry("m")
    (path := suite.root / name).parent.mkdir(exist_ok=True)
    path.write_text("precious")
    ran = suite.shark("nightly", "-o", ".", options=False)
    assert ran.status == 2 and "is not the suite's" in ran.output
    assert path.read_text() == "precious"


@pytest.mark.slow
def test_a_part_that_dies_in_its_paired_timing_makes_the_night_red(suite, monkeypatch):
    suite.entry("m")
    places = ["--upload_url=runs", f"--local_tank_cache={suite.cache}", "--ci_sha=abc"]
    tests = ["--", "--device=cpu", "--num_iterations=1", f"--tank_url={suite.tank}"]

    def night():
        ran = suite.shark("nightly", *places, "--run", *tests, options=False)
        return ran.status, suite.shark("nightly", *places, "--close", "shark_nightly/part")

    suite.url = ""
    assert night()[1].status == 0
    monkeypatch.setattr("shark.runs.speed.time_pairs", lambda *_: sys.exit(137))
    status, closed = night()
    assert (status, closed.status) == (137, 1) and "did not finish" in closed.output
