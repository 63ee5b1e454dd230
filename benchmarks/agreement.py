"""shark_iree_c against iree-benchmark-module as a person would run it, with its own defaults."""

import shlex
import statistics
import subprocess

import numpy as np

from benchmarks import scratch_suite
from shark.text import milliseconds
from shark.toolchain.runner import parse_samples
from tests.programs import matmuls, rotation


def by_hand(result):
    words = shlex.split(next(x for x in result.commands if "iree-benchmark-module" in x))
    words = [word for word in words if not word.startswith(("--benchmark_min", "--benchmark_rep"))]
    return parse_samples(subprocess.run(words, check=True, capture_output=True).stdout)[0]


def spread(low, middle, high):
    return f"{milliseconds(middle)} ms ({milliseconds(low)} to {milliseconds(high)})"


if __name__ == "__main__":
    with scratch_suite() as suite:
        for side, count in ((16, 1), (128, 8), (384, 16), (1024, 20)):
            x = rotation(side)
            suite.entry("m", matmuls(side, count), [x], [np.linalg.matrix_power(x, count + 1)])
            result = suite.case("m", "--benchmark", "--update_tank")
            ours, theirs = result.timing("shark_iree_c"), [by_hand(result) for _ in range(5)]
            hand = spread(min(theirs), statistics.median(theirs), max(theirs))
            print(f"{spread(ours.interval[0], ours.median, ours.interval[1])}; by hand {hand}")
