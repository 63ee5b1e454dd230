"""The paired timer and its statistic: on seeded samples and a clock that the test moves."""

import itertools
import json
import random

import numpy as np
import pytest

from shark.bench import paired
from shark.bench.paired import Limits, PairSamples, Sample, decide, sample_pairs
from shark.errors import StageError
from tests.builds import OTHER_BYTES, add_products, build, sometimes_slower


def steady(*seconds):
    """A pair of processes, in each of which all calls take as long."""
    return tuple(Sample(each, each) for each in seconds)


def run(cases, budget, seed=0, threshold=0.02, thorough=False):
    """Each case is its true ratio, its noise, and the seconds that a pair takes."""
    now, generator = 0.0, np.random.default_rng(seed)

    def pairs(ratio, noise, seconds):
        nonlocal now
        while True:
            now += seconds
            if ratio is None:
                raise StageError("it crashed")
            yield steady(1.0, ratio * float(np.exp(noise * generator.standard_t(3))))

    found = [PairSamples(pairs(*case), case[2]) for case in cases]
    decide(found, Limits(threshold, budget, thorough=thorough), lambda: now)
    assert now <= budget
    return found


def test_the_one_that_is_slower_is_found_and_gets_more_than_an_equal_part():
    trials = [run([(1.05, 0.05, 0.1)] + [(1, 0.05, 0.1)] * 19, 120, seed) for seed in range(10)]
    for found in trials:
        assert [n for n, each in enumerate(found) if each.verdict == "slower"] == [0]
    assert max(len(found[0].pairs) for found in trials) > 1200 / 20


@pytest.mark.slow
def test_the_chance_of_a_false_alarm_is_the_whole_lists():
    # The threshold is far inside the noise, so it is the intervals alone that hold alarms back.
    trials = (run([(1, 0.2, 0.025)] * 100, 100, seed, threshold=0.001) for seed in range(20))
    assert not [each for found in trials for each in found if each.verdict == "slower"]


def test_a_long_list_clears_a_case_as_soon_as_a_short_one_and_names_it_later():
    def pairs(ratio, cases):
        return len(run([(ratio, 0.001, 1)] * cases, 1000)[0].pairs)

    assert (pairs(1, 1), pairs(1, 20), pairs(2, 1), pairs(2, 20)) == (11, 11, 12, 17)


def test_a_case_that_is_slower_by_the_threshold_is_seldom_cleared():
    found = run([(1.02, 0.05, 0.025)] * 200, 250)
    assert sum(each.verdict in ("no change", "not slower") for each in found) <= 2


def test_a_case_that_is_decided_takes_no_more_time():
    calm, double, half, noisy = run([(1, 0.001, 1), (2, 0.01, 1), (0.5, 0.01, 1), (1, 0.5, 1)], 200)
    assert [x.verdict for x in (calm, double, half, noisy)] == [
        *("no change", "slower", "faster", "inconclusive")
    ]
    assert max(len(x.pairs) for x in (calm, double, half)) < 15 and len(noisy.pairs) > 150


def test_a_short_budget_decides_what_it_can():
    found = run([(2, 0.01, 100), (2, 0.01, 9)] + [(2, 0.01, 1)] * 6, 50)
    assert [len(each.pairs) for each in found[:2]] == [0, 0]
    assert [each.verdict for each in found[2:]].count("slower") == 3


def test_a_gain_too_small_to_be_sure_of_still_rules_out_a_slowdown():
    [each] = run([(0.985, 0.01, 1)], 1000)
    assert each.verdict == "not slower" and each.estimate.interval[1] < 1.02


def test_one_that_fails_stops_only_itself():
    failed, other = run([(None, 0, 1), (2, 0.01, 1)], 100)
    assert failed.error and not failed.pairs and other.verdict == "slower"


@pytest.mark.slow
def test_a_thorough_timing_tells_a_slowdown_just_under_the_threshold_from_one_just_over():
    def alarms(ratio, thorough):
        trials = (run([(ratio, 0.05, 0.05)], 100, seed, 0.05, thorough) for seed in range(20))
        return sum(each.verdict == "slower" for [each] in trials)

    assert alarms(1.04, thorough=False) > 1
    assert (alarms(1.04, thorough=True), alarms(1.06, thorough=True)) == (0, 20)


def timed(factors, seed, call=0.01, threshold=0.05, budget=120, busy=0.02):
    """Against a module whose nth call in a process takes `factors(n, generator)` times as long."""
    now, generator = 0.0, np.random.default_rng(seed)
    random.seed(seed)

    def timer(factor):
        def time(bursts):
            nonlocal now
            count = bursts.count * bursts.calls
            speed = call * generator.lognormal(0, 0.02)  # how this process lies in memory
            disturbed = 1 + generator.exponential(size=count) * (generator.random(count) < busy)
            calls = [speed * disturbed[n] * factor(n + 1, generator) for n in range(count)]
            calls[0] *= 3  # the first call is cold
            now += sum(calls)
            return np.reshape(calls, (bursts.count, -1)).mean(axis=1).tolist()

        return time

    sides = timer(lambda *_: 1), timer(factors)
    samples = PairSamples(sample_pairs(lambda x: [side(x) for side in sides], clock=lambda: now))
    decide([samples], Limits(threshold, budget), lambda: now)
    return samples.latency("m")


@pytest.mark.parametrize("call", [0.0001, 0.01, 0.2])
@pytest.mark.parametrize(
    "factors",
    [lambda n, _: 2 if n % 5 == 0 else 1, lambda _, generator: 1 + (generator.random() < 0.2)],
    ids=["every fifth", "one in five"],
)
def test_a_slowdown_of_only_some_calls_is_seen(factors, call):
    found = [timed(factors, seed, call, budget=600) for seed in range(20)]
    assert [each.verdict for each in found] == ["slower"] * 20
    assert np.median([each.shift.ratio for each in found]) == pytest.approx(1.2, abs=0.03)


@pytest.mark.slow
def test_a_small_slowdown_is_seen_on_a_machine_that_disturbs_every_other_call():
    def verdicts(factor):
        trials = (
            timed(lambda *_: factor, x, threshold=0.02, budget=60, busy=0.5) for x in range(20)
        )
        return [each.verdict for each in trials]

    assert verdicts(1.05) == ["slower"] * 20
    assert not {"slower", "faster"} & set(verdicts(1))


def test_faster_calls_do_not_hide_that_some_are_much_slower():
    found = [timed(lambda n, _: 3 if n % 5 == 0 else 0.8, seed, busy=0.2) for seed in range(20)]
    assert [each.verdict for each in found] == ["slower"] * 20


def test_how_a_process_lies_in_memory_is_not_taken_for_a_change():
    # Each process is steady, and far from the next: its bursts must not count as samples.
    def verdict(seed):
        generator = np.random.default_rng(seed)
        pairs = sample_pairs(lambda x: [[generator.lognormal(0, 0.2)] * x.count for _ in "ab"])
        samples = PairSamples(itertools.islice(pairs, 40))
        decide([samples], Limits(0.02, 40), lambda: len(samples.pairs))
        return samples.verdict

    assert {verdict(seed) for seed in range(20)} == {"inconclusive"}


def test_a_module_is_not_slower_than_itself():
    assert {timed(lambda *_: 1, seed).verdict for seed in range(20)} <= {"no change", "not slower"}


def test_a_machine_that_slows_the_second_process_of_each_pair_falls_on_both_sides():
    random.seed(0)
    pairs = sample_pairs(lambda x: [[1.0] * x.count, [1.5] * x.count][:: -1 if x.new_first else 1])
    assert 450 < sum(new > base for base, new in itertools.islice(pairs, 1000)) < 550


def test_stopping_at_will_keeps_the_error_rate():
    """Exactly: of all runs of 400 fair coins, the share in which some look raises an alarm."""
    going = np.ones(1)  # by the number of pairs in which the new side was slower
    for count in range(1, 401):
        going = np.convolve(going, [0.5, 0.5])
        for slower in range(count // 2):
            found = paired.estimate([1] * slower + [-1] * (count - slower))
            if paired.verdict(found, 0.001) != "faster":
                break
            going[slower] = going[count - slower] = 0
    assert 0.001 < 1 - going.sum() < paired.ALPHA


def test_the_two_times_agree_with_the_ratio():
    # The medians of the two columns are 1 and 2, and most pairs have a ratio of 1.
    pairs = [(1.0, 1.0)] * 4 + [(2.0, 2.0)] * 4 + [(1.0, 2.0)] * 3
    left = list(pairs)
    samples = PairSamples(steady(*left.pop()) for _ in pairs)
    decide([samples], Limits(0.05, len(pairs) + 0.5), lambda: len(pairs) - len(left))
    latency = samples.latency("m")
    assert (latency.base, latency.new, latency.shift.ratio) == (1, 1, 1)


def test_an_interval_takes_more_pairs_in_a_longer_list():
    assert [paired.fewest_pairs(0.01 / 2 / cases) for cases in (1, 20)] == [12, 17]


@pytest.mark.slow
def test_the_gate_and_its_command_see_a_real_module_that_is_slow_on_every_fifth_call(suite):
    for name in ("sometimes", "same"):
        add_products(suite, name, 96, 2)
    new = build(suite, "new", {"sometimes": sometimes_slower(96, 2, 100)}, OTHER_BYTES)
    sides = build(suite, "base"), new
    words = ["--device=cpu", "-k", "static", "--threshold=100", "--json=gate.json"]
    assert suite.shark("gate", *sides, *words).status == 1
    cases = json.loads((suite.root / "gate.json").read_text())["cases"]
    slower = [case["id"] for case in cases if case["latency"]["verdict"] == "slower"]
    assert slower == ["sometimes_torch_static_cpu"]
    ran = suite.shark("compare", "--paired=sometimes", "--threshold=100", *sides)
    assert ran.status == 1 and "slower: +" in ran.output


@pytest.mark.slow
def test_a_timing_that_fails_on_both_sides_is_not_the_new_builds_fault(suite, monkeypatch):
    monkeypatch.setattr(random, "random", lambda: 0)  # the new side goes first
    suite.entry("m")
    sides = build(suite, "base"), build(suite, "new", flags=OTHER_BYTES)

    def gate_with_a_crash_in(side):
        (tool := side / "iree-benchmark-module").write_text(
            '#!/bin/sh\n[ "$1" = --version ] || kill -SEGV $$'
        )
        tool.chmod(0o755)
        ran = suite.shark("gate", *sides, "--device=cpu", "-k", "static", "--json=gate.json")
        [case] = json.loads((suite.root / "gate.json").read_text())["cases"]
        return ran.status, case["finding"] == "new failure"

    assert gate_with_a_crash_in(sides[1]) == (1, True)
    assert gate_with_a_crash_in(sides[0]) == (0, False)
