"""Each of the eight pretrained models, as its authors wrote it, raced against its rewritten row."""

import math
import statistics
import sys
import time

from scipy import stats

from benchmarks import CATALOGUE, catalogue_case
from shark.bench import paired
from shark.catalog.read import read_rows
from shark.runs.pairing import contender
from shark.settings import Settings
from shark.system import quiet
from shark.text import milliseconds, table

_BUDGET_S, _LEAST_PAIRS = 30, 6


def raced(row, budget):
    """With no early verdict, so that every model has the whole budget."""
    cases = catalogue_case(row.notes.partition(",")[0]), catalogue_case(row.name)
    with contender(cases[0], Settings(), None) as old, contender(cases[1], Settings(), None) as new:
        pairs, turns, end = [], paired.alternate(old, new), time.monotonic() + budget
        with quiet.timing():
            while time.monotonic() < end or len(pairs) < _LEAST_PAIRS:
                pairs.append(next(turns))
    return pairs


if __name__ == "__main__":
    rows, gains = [["Model", "`export`", "ms", "Rewritten", "Times as fast", "Pairs"]], []
    for row in (x for x in read_rows(CATALOGUE) if x.name.endswith("-rewritten")):
        pairs = raced(row, float([*sys.argv[1:], _BUDGET_S][0]))
        times = (milliseconds(statistics.median(x)) for x in zip(*pairs, strict=True))
        logs = [math.log(old / new) for old, new in pairs]
        gains.append(math.exp(statistics.fmean(logs)))
        span = "–".join(
            f"{math.exp(x):.2f}" for x in stats.ttest_1samp(logs, 0).confidence_interval()
        )
        rows.append([row.name, row.export, *times, f"{gains[-1]:.2f} ({span})", str(len(pairs))])
        print(*rows[-1], file=sys.stderr, flush=True)
    print(table(rows, markdown=True), f"\ngeometric mean: {statistics.geometric_mean(gains):.2f}")
