"""How often `shark gate` names the one case in twenty that is 5% slower, and how often another."""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import subprocess
import sys

from benchmarks import scratch_suite, timed
from shark.bench.budget import Race, run_races
from shark.bench.significance import ALPHA
from tests.builds import OTHER_BYTES, add_products, build, products

CASES, PRODUCTS, THRESHOLD, BUDGET_S = 20, 20, 2, 120
SIDES = [128 + 32 * (number % 5) for number in range(CASES)]
# On for a random part of a second, and then off: one that never rests would be no surprise.
NEIGHBOUR = """
import random, time, numpy
block = numpy.ones(1 << 23)
while True:
    end = time.time() + random.random()
    while time.time() < end:
        block += 1
    time.sleep(random.random() / 2)
"""


@contextlib.contextmanager
def neighbour(busy):
    process = subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) if busy else None
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


def trial(suite, slow, budget):
    """`slow` is the number of the case that does one more product, or None."""
    changed = {} if slow is None else {f"m{slow}": products(SIDES[slow], PRODUCTS + 1)}
    new = build(suite, f"new{slow}", changed, OTHER_BYTES)
    words = [f"--threshold={THRESHOLD}", f"--budget={budget}", "--json=gate.json", "-n2"]
    command = ["gate", build(suite, "base"), new, "--device=cpu", "-k", "static", *words]
    seconds, ran = timed(suite.finish, suite.start(*command, *suite.options()), timeout=None)
    cases = json.loads((suite.root / "gate.json").read_text())["cases"]
    latencies = [case["latency"] for case in cases]
    assert len(latencies) == CASES and all(x["pairs"] for x in latencies), ran.output
    assert ran.status == any(x["verdict"] == "slower" for x in latencies)
    return seconds, latencies


def experiment(suite, slow_cases, budget, title):
    named = alarms = 0
    found = []
    for slow in slow_cases:
        seconds, latencies = trial(suite, slow, budget)
        slower = {n for n, x in enumerate(latencies) if x["verdict"] == "slower"}
        named, alarms = named + (slow in slower), alarms + bool(slower - {slow})
        undecided = sum(x["verdict"] == "inconclusive" for x in latencies)
        found.append((latencies, undecided))
        shift = "" if slow is None else f", m{slow} {latencies[slow]['shift']['ratio'] - 1:+.1%}"
        print(
            f"  {seconds:.0f} s: slower {sorted(slower)}, {undecided} undecided{shift}", flush=True
        )
    undecided = statistics.median(count for _, count in found)
    print(
        f"{title}: of {len(found)} trials, {named} named the slower case and {alarms} another; "
        f"undecided in the median trial: {undecided:g}",
        flush=True,
    )
    return [latencies for latencies, _ in found]


def replay(latencies, budget):
    """Whether one trial's pairs raise an alarm, each with its sides swapped by a coin.

    They are drawn again and again, with fresh coins, for as long as the full budget lasts.
    """
    now, each_pair = 0.0, budget / sum(len(x["pairs"]) for x in latencies)

    def pairs(recorded):
        nonlocal now
        for base, new in itertools.cycle(recorded):
            now += each_pair
            yield (base, new) if random.getrandbits(1) else (new, base)

    races = [Race(pairs(x["pairs"]), each_pair) for x in latencies]
    run_races(races, THRESHOLD / 100, BUDGET_S, ALPHA, str, lambda: now)
    return any(race.verdict == "slower" for race in races)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=BUDGET_S)
    parser.add_argument("--calm_budget", type=float, default=BUDGET_S, help="with none slower")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--busy_trials", type=int, default=5)
    parser.add_argument("--replays", type=int, default=100, help="of each trial with none slower")
    options = parser.parse_args()
    with scratch_suite() as suite:
        for number, side in enumerate(SIDES):
            add_products(suite, f"m{number}", side, PRODUCTS)
        for busy, count in ((False, options.trials), (True, options.busy_trials)):
            if not count:
                continue
            machine = "a busy neighbour" if busy else "a quiet machine"
            with neighbour(busy):
                # A case of each size takes its turn at being the slower one.
                slow = [number % 5 for number in range(count)]
                experiment(suite, slow, options.budget, f"{machine}, one slower")
                none = [None] * count
                calm = experiment(suite, none, options.calm_budget, f"{machine}, none slower")
            alarms = [replay(x, options.calm_budget) for x in calm for _ in range(options.replays)]
            print(f"{machine}, shuffled: {sum(alarms)} alarms in {len(alarms)} replays", flush=True)


if __name__ == "__main__":
    main()
