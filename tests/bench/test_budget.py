"""How a budget is shared, on a clock that the test moves."""

import numpy as np

from shark.bench.budget import Race, run_races
from shark.errors import StageError


def run(cases, budget, seed=0, threshold=0.02, thorough=False):
    """Each case is its true ratio, its noise, and the seconds that a pair takes."""
    now, random = 0.0, np.random.default_rng(seed)

    def pairs(ratio, noise, seconds):
        nonlocal now
        while True:
            now += seconds
            if ratio is None:
                raise StageError("it crashed")
            yield 1.0, ratio * float(np.exp(noise * random.standard_t(3)))

    races = [Race(pairs(*case), case[2]) for case in cases]
    run_races(races, threshold, budget, 0.01, str, lambda: now, thorough)
    assert now <= budget
    return races


def test_the_one_that_is_slower_is_found_and_gets_more_than_an_equal_part():
    trials = [run([(1.05, 0.05, 0.1)] + [(1, 0.05, 0.1)] * 19, 120, seed) for seed in range(10)]
    for races in trials:
        assert [n for n, race in enumerate(races) if race.verdict == "slower"] == [0]
    assert max(len(races[0].pairs) for races in trials) > 1200 / 20


def test_the_chance_of_a_false_alarm_is_the_whole_lists():
    # The threshold is far inside the noise, so it is the intervals alone that hold alarms back.
    trials = (run([(1, 0.2, 0.025)] * 100, 100, seed, threshold=0.001) for seed in range(20))
    assert not [race for races in trials for race in races if race.verdict == "slower"]


def test_a_case_that_is_decided_takes_no_more_time():
    calm, double, half, noisy = run([(1, 0.001, 1), (2, 0.01, 1), (0.5, 0.01, 1), (1, 0.5, 1)], 200)
    assert [x.verdict for x in (calm, double, half, noisy)] == [
        *("no change", "slower", "faster", "inconclusive")
    ]
    assert max(len(x.pairs) for x in (calm, double, half)) < 15 and len(noisy.pairs) > 150


def test_a_short_budget_decides_what_it_can():
    races = run([(2, 0.01, 100), (2, 0.01, 9)] + [(2, 0.01, 1)] * 6, 50)
    assert [len(race.pairs) for race in races[:2]] == [0, 0]
    assert [race.verdict for race in races[2:]].count("slower") == 3


def test_a_gain_too_small_to_be_sure_of_still_rules_out_a_slowdown():
    [race] = run([(0.985, 0.01, 1)], 1000)
    assert race.verdict == "not slower" and race.shift.interval[1] < 1.02


def test_one_that_fails_stops_only_itself():
    failed, other = run([(None, 0, 1), (2, 0.01, 1)], 100)
    assert failed.error and not failed.pairs and other.verdict == "slower"


def test_a_thorough_timing_tells_a_slowdown_just_under_the_threshold_from_one_just_over():
    def alarms(ratio, thorough):
        trials = (run([(ratio, 0.05, 0.05)], 100, seed, 0.05, thorough) for seed in range(20))
        return sum(race.verdict == "slower" for [race] in trials)

    assert alarms(1.04, thorough=False) > 1
    assert (alarms(1.04, thorough=True), alarms(1.06, thorough=True)) == (0, 20)
