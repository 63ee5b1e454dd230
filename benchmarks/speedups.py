"""What the scripts that measure the preset `fast` share."""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from shark.bench.paired import Limits
from shark.runs.speed import time_cases
from shark.settings import from_words
from shark.system import machine
from shark.text import table


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("step", choices=("prepare", "measure"))
    parser.add_argument("names", nargs="*", help="only the models whose names hold one of these")
    parser.add_argument("--work", type=Path, required=True, help="the cache of both steps")
    parser.add_argument("--budget", type=float, default=10, help="seconds for each paired timing")
    return parser


def chosen(rows, options):
    return [row for row in rows if any(name in row.name for name in options.names or [""])]


def settings_for(options, *words):
    cache = [f"--local_tank_cache={options.work}", "--cache_limit=30G", "--stage_timeout=3000"]
    return from_words([*cache, *words])


def on_every_core(function, items):
    with ProcessPoolExecutor(machine.cores()) as pool:
        for line in pool.map(function, items):
            print(line, flush=True)


def times_as_fast(new, base, options):
    """By a paired timing, which uses its whole budget unless the ratio is sure."""
    limits = Limits(0.02, options.budget, false_alarm=0.05, thorough=True)
    return time_cases(new, base, settings_for(options), limits).shift.ratio


def print_ratios(header, found):
    """`found` has each model's name, and its ratios."""
    means = [statistics.geometric_mean(each) for each in zip(*found.values(), strict=True)]
    lines = [*found.items(), ("Geometric mean", means)]
    rows = [[name, *(f"{ratio:.2f}" for ratio in ratios)] for name, ratios in lines]
    print(table([["Model", *header], *rows], markdown=True))
