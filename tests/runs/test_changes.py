import dataclasses
import json
import re
import shlex

import numpy as np
import pytest

from shark.runs import record
from shark.runs.dashboard.history import find_steps
from shark.schema.result import Dispatch, Profile
from tests import stored_runs
from tests.programs import X, matmuls, rotation
from tests.stored_runs import result


@pytest.fixture
def compare(suite):
    def run(base, new, *words):
        folders = [
            stored_runs.write(suite.root / x, each) for x, each in (("base", base), ("new", new))
        ]
        ran = suite.shark("compare", *folders, "--json=out.json", "--markdown=out.md", *words)
        return ran.status, json.loads((suite.root / "out.json").read_text())

    return run


def test_outcomes(compare, suite):
    base = [
        result("a<b>|"),
        result("b", "xfailed"),
        result("c"),
        result("d"),
        result("e", "failed"),
    ]
    new = [result("a<b>|", "failed"), result("b"), result("c", "skipped"), result("e", "failed")]
    status, found = compare(base, new)
    names = [[x["case"][0] for x in found[kind]] for kind in ("new_failures", "fixes", "vanished")]
    assert (status, names) == (1, [["a"], ["b"], ["c", "d"]])
    assert r"a\<b\>\|" in (suite.root / "out.md").read_text()
    assert compare(base, base)[0] == 0


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        ((1, None), (2, None), "slower"),
        ((1, 1), (1.5, 1), "slower"),
        ((1, 1), (0.5, 1), "faster"),
        ((1, 1), (1, 1), "no change"),
        ((1, 1), (1.6, 1.6), "inconclusive"),  # the machine was slower that night
        ((1, 1), (4, 1.6), "slower"),  # and so was IREE
        ((1, 1), (1, 0.5), "no change"),  # the framework became faster
        ((1, None), (1.25, None), "inconclusive"),  # the medians are 25% apart, and no more
        ((1, None), (1.12, None), "inconclusive"),
    ],
)
def test_latency(compare, base, new, verdict):
    status, found = compare([result("m", "passed", *base)], [result("m", "passed", *new, seed=1)])
    assert (found["latency"][0]["verdict"], status) == (verdict, verdict == "slower")


@pytest.mark.parametrize(
    "facts",
    [
        {"machine": "other"},
        {"entry": "other"},
        {"timings": (stored_runs.timing("shark_iree_c", 9, threads=1),)},
    ],
)
def test_what_is_not_comparable(compare, facts):
    status, found = compare([result("m", seconds=1)], [result("m", seconds=9, **facts)])
    assert (status, found["latency"][0]["verdict"]) == (0, "incomparable")


def test_a_thousand_unchanged_cases_raise_no_alarm_and_hide_no_doubling(compare):
    base = [result(f"m{n}", seconds=1, seed=n) for n in range(1000)]
    new = [result(f"m{n}", seconds=1 + (n == 7), seed=n + 1000) for n in range(1000)]
    slower = [x["case"] for x in compare(base, new)[1]["latency"] if x["verdict"] == "slower"]
    assert slower == ["m7_torch_static_cpu"]


def test_of_dated_runs_the_newest_is_held_against_the_last_good_one_before_it(suite):
    for day, each in enumerate(
        [result("m", seconds=1), result("m", "failed"), result("m", seconds=3)], 1
    ):
        stored_runs.write(suite.root / f"runs/2026-01-0{day}_abc", [each], day)
    ran = suite.shark("compare", "runs", "runs")
    assert ran.status == 1 and "1 slower" in ran.output


def test_the_dispatch_that_moved_is_named_though_renumbered(compare):
    def profile(*named):
        found = (Dispatch(n, f"main_dispatch_{n}_{x}", 1, s, 0) for n, (x, s) in enumerate(named))
        return {"profile": Profile("profile", 1, tuple(found))}

    base, new = (
        profile(("conv", 1), ("matmul", 1)),
        profile(("pack", 0.01), ("conv", 3), ("matmul", 1)),
    )
    moved = compare([result("m", **base)], [result("m", **new)])[1]["dispatches"]
    assert [(x["what"], x["base"], x["new"]) for x in moved] == [("conv", 1, 3)]


def test_steps_are_found_and_one_odd_night_is_not_one():
    noise = np.random.default_rng(0).lognormal(0, 0.03, 60)
    assert find_steps(noise * np.repeat([1, 1.4, 1], 20)) == [20, 40]
    assert find_steps(noise * np.where(np.arange(60) == 30, 3, 1)) == []


def slow(suite):
    x = rotation(192)
    suite.entry("m", matmuls(192, 12), [x], [np.linalg.matrix_power(x, 13)])


@pytest.mark.slow
def test_paired_mode_tells_two_flag_sets_apart(suite):
    slow(suite)
    scalar = "--iree-llvmcpu-target-cpu=generic --task_topology_group_count=1"
    ran = suite.shark("compare", "--paired=m", "--json=out.json", "--", "data-tiling", scalar)
    assert ran.status == 1 and ran.output.startswith("slower: +"), ran.output
    assert len(json.loads((suite.root / "out.json").read_text())["pairs"]) >= 10


def test_paired_mode_never_times_a_wrong_answer(suite):
    suite.entry("m", goldens=[3 * X])
    calls = suite.spy("iree-benchmark-module")
    ran = suite.shark("compare", "--paired=m", "None", "None")
    assert ran.status == 1 and "failed at compare" in ran.output and not calls()


def test_undecided_is_not_no_regression(compare, suite):
    def headline(base, new):
        assert compare(base, new)[0] == 0
        return (suite.root / "out.md").read_text().partition("\n")[0].removeprefix("## ")

    base = [result("m", seconds=1)]
    assert headline(base, [result("m", seconds=1, seed=1)]).startswith("No regression")
    unsure = headline(base, [result("m", seconds=1.12, seed=1)])
    assert re.fullmatch(
        r"Undecided in 1 case; 1 timing is undecided, .* up to \d\d\.\d% could be hiding", unsure
    )
    assert "of any size" in headline(base, [result("m", seconds=9, machine="other")])
    assert headline([result("m")], [result("m")]).endswith("speed was not compared")


@pytest.mark.slow
def test_a_smaller_change_comes_with_the_command_that_decides_it(suite):
    suite.entry("m")
    for folder, seconds, flags in (("base", 1, "None"), ("new", 1.15, "data-tiling")):
        suite.row("m", flags=flags)
        assert suite.test("-k", "static", folder=folder).status == 0
        run, [real] = record.read_run(suite.root / folder)
        timed = dataclasses.replace(real, timings=(stored_runs.timing("shark_iree_c", seconds),))
        record.write_run(suite.root / folder, run, [timed])
    ran = suite.shark("compare", "base", "new")
    assert ran.status == 0 and "+15.0% (" in ran.output and "Undecided in 1 case" in ran.output
    _, name, *words = shlex.split(re.search("shark compare .*", ran.output)[0])
    calls = suite.spy("iree-compile")
    again = suite.shark(name, "--budget=0.5", *words)
    assert "pairs: " in again.output, again.output
    assert ["data-tiling" in call for call in calls() if "m_torch" in call] == [False, True]
