"""How often the gate names a case that is a little slower, and how often one that is not.

prepare   compiles real modules: unchanged, with 3% more work, and slow on every fifth call
record    times them in pairs, and prints each true slowdown
trials    gives each slower one to the gate's timer, with the proof that a list of 20 demands
replay    runs whole lists of 20 on the recorded pairs. It times nothing
"""

import argparse
import collections
import contextlib
import itertools
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from shark.bench.paired import ALPHA, Limits, PairSamples, Sample, decide, estimate
from shark.catalog.read import read_rows
from shark.pipeline import checked_module
from shark.pipeline.context import case_context
from shark.report.comparison import change_text
from shark.runs.speed import ModulePair
from shark.schema.case import Build, Case
from shark.settings import from_words
from shark.store.cache import Cache
from shark.system import machine_lock
from tests.builds import OTHER_BYTES, add_products, build, products, sometimes_slower
from tests.suite import Suite

CASES, PRODUCTS, THRESHOLD, BUDGET = 20, 32, 0.02, 60
SAME = "unchanged"
CHANGES = {
    SAME: None,
    "one more product": lambda side: products(side, PRODUCTS + 1),
    "every fifth call twice": lambda side: sometimes_slower(side, PRODUCTS, PRODUCTS),
}
SLOWER = [change for change in CHANGES if change != SAME]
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


def prepare(options):
    """By change, a pair of modules for each size. The two always differ in their bytes."""
    shutil.rmtree(options.work / "tank", ignore_errors=True)
    suite = Suite(options.work)
    for side in options.sides:
        add_products(suite, f"m{side}", side, PRODUCTS)
    settings = from_words([*suite.options(), f"--models={suite.list}"])

    def module(row, iree):
        case = Case(row, "static", Build(iree=iree))
        with case_context(case, settings) as context:
            return checked_module(case, context)

    pairs = collections.defaultdict(list)
    for row, side in zip(read_rows(suite.list), options.sides, strict=True):
        base = module(row, None)
        for change, program in CHANGES.items():
            programs = {row.name: program(side)} if program else {}
            new = module(row, build(suite, f"{change} {side}", programs, OTHER_BYTES))
            assert base.sha256 != new.sha256
            pairs[change].append(ModulePair(case=row.name, base=base, new=new, timeout=60))
    return pairs, Cache(suite.cache)


def record(options):
    pairs, cache = prepare(options)
    sources = {(x, each.case): each.samples(cache) for x in CHANGES for each in pairs[x]}
    recorded = {x: {each.case: [] for each in pairs[x]} for x in CHANGES}
    end = time.monotonic() + options.seconds
    with machine_lock.exclusive():
        while time.monotonic() < end:
            for (change, case), source in sources.items():
                start = time.monotonic()
                recorded[change][case].append((*next(source), time.monotonic() - start))
    (options.work / "pairs.json").write_text(json.dumps(recorded))
    for change, case in sources:
        found = recorded[change][case]
        logs = [math.log(new.mean / base.mean) for base, new, _ in found]
        low, _, high = statistics.quantiles(logs)
        print(
            f"{case}, {change}: {change_text(estimate(logs))} in {len(found)} pairs "
            f"of {statistics.fmean(x[2] for x in found):.2f} s; "
            f"half of them within {(high - low) / 2:.1%} of that"
        )


def trials(options):
    pairs, cache = prepare(options)
    for change in SLOWER:
        found = []
        for pair in itertools.islice(itertools.cycle(pairs[change]), options.trials):
            found.append(PairSamples(pair.samples(cache)))
            with machine_lock.exclusive():
                decide(found[-1:], Limits(THRESHOLD, options.budget, ALPHA / CASES))
        verdicts = collections.Counter(each.verdict for each in found)
        seconds = sorted(each.spent for each in found)
        print(
            f"{change}: {dict(verdicts)}; the median trial took "
            f"{statistics.median(seconds):.1f} s, and the longest {seconds[-1]:.1f} s",
            flush=True,
        )


def replayed_list(recorded, change, slow):
    """Each case's verdict, from pairs drawn at random. Case n has the nth size, over and over."""
    now = 0.0

    def pairs(number):
        nonlocal now
        sizes = list(recorded[change if number == slow else SAME].values())
        while True:
            base, new, seconds = random.choice(sizes[number % len(sizes)])
            now += seconds
            yield Sample(*base), Sample(*new)

    found = [PairSamples(pairs(number)) for number in range(CASES)]
    decide(found, Limits(THRESHOLD, BUDGET), lambda: now)
    return [each.verdict for each in found]


def replay(options):
    recorded = json.loads((options.work / "pairs.json").read_text())
    for change in CHANGES:
        named, alarms, undecided = 0, 0, []
        for slow in itertools.islice(itertools.cycle(range(CASES)), options.replays):
            verdicts = replayed_list(recorded, change, slow)
            slower = {n for n, verdict in enumerate(verdicts) if verdict == "slower"}
            truly = set() if change == SAME else {slow}
            named, alarms = named + bool(slower & truly), alarms + bool(slower - truly)
            undecided.append(verdicts.count("inconclusive"))
        print(
            f"{change}: of {options.replays} lists, {named} named the slower case and {alarms} "
            f"another; undecided in the median list: {statistics.median(undecided):g}",
            flush=True,
        )


def main():
    steps = {each.__name__: each for each in (prepare, record, trials, replay)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--work", type=Path, required=True, help="keeps the modules and the pairs")
    parser.add_argument("--sides", type=int, nargs="+", default=[128, 192, 256], help="of matrices")
    parser.add_argument("--seconds", type=float, default=480, help="to record for")
    parser.add_argument("--trials", type=int, default=20, help="of each slowdown")
    parser.add_argument("--budget", type=float, default=15, help="seconds for each trial")
    parser.add_argument("--replays", type=int, default=1000, help="of each change")
    parser.add_argument("--busy", action="store_true", help="beside a process that streams memory")
    options = parser.parse_args()
    options.work = options.work.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    with neighbour(options.busy):
        for step in options.steps:
            steps[step](options)


if __name__ == "__main__":
    main()
