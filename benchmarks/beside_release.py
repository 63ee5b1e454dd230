"""This checkout beside an earlier commit, in turns: warm runs, and a benchmark's intervals.

python -m benchmarks.beside_release warm|models|intervals [COMMIT]
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import CATALOGUE, scratch_suite, timed
from tests.programs import matmuls, rotation


def checkouts(suite, commit):
    (suite.root / commit).mkdir()
    unpack = f"git archive {commit} | tar -x -C '{suite.root / commit}'"
    subprocess.run(unpack, shell=True, check=True, cwd=CATALOGUE.parent)
    return {commit: suite.root / commit, "now": CATALOGUE.parent}


def shark(code, *words):
    """The seconds that a command of that checkout takes."""
    argv, env = [sys.executable, "-m", "shark", *words], os.environ | {"PYTHONPATH": str(code)}
    seconds, ran = timed(subprocess.run, argv, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return seconds


def timings():
    results = map(json.loads, Path("shark_results/results.jsonl").read_text().splitlines())
    return {(x["model"], each["engine"]): each for x in results for each in x["timings"]}


def width(timing):
    return (timing["interval"][1] - timing["interval"][0]) / timing["median"]


def warm(suite, sides):
    for n in range(50):
        x = rotation(8 + n)
        suite.plain(f"m{n}", matmuls(8 + n, 2), [x], [x @ x @ x])
    words = ["test", "-q", "--device=cpu", "-k", "static", *suite.options()]
    in_turns(sides, lambda code: shark(code, *words))


def models(suite, sides):
    """The command of `make models`, in each checkout with a cache of its own."""

    def run(code):
        argv = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses=2", "-m", "smoke", "-k"]
        argv += ["cpu or (vulkan and small)", f"--results_dir={suite.root / 'results' / code.name}"]
        argv.append(f"--local_tank_cache={suite.cache / code.name}")
        env = os.environ | {"PYTHONPATH": str(code)}
        seconds, ran = timed(
            subprocess.run, argv, cwd=code, env=env, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return seconds

    in_turns(sides, run)


def in_turns(sides, run):
    rounds = [[run(code) for code in sides.values()] for _ in range(12)]
    print("cold, once:", *(f"{x}: {y:.0f} s" for x, y in zip(sides, rounds.pop(0), strict=True)))
    for name, seconds in zip(sides, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(seconds):.2f} s")
    print(f"median ratio of 11 pairs: {statistics.median(new / old for old, new in rounds):.2f}")


def intervals(suite, sides):
    """How many of ten repeats, on a small model, have the median of all ten in their interval."""
    words = ["test", "--device=cpu", "-k", "conv-attention and static", "--benchmark"]
    repeats = []
    for _ in range(10):
        shark(sides["now"], *words, f"--models={CATALOGUE}")
        repeats.append(timings())
    for key in repeats[0]:
        each = [repeat[key] for repeat in repeats]
        middle = statistics.median(x["median"] for x in each)
        held = sum(x["interval"][0] <= middle <= x["interval"][1] for x in each)
        print(f"{key[1]}: {held} of 10; median width {statistics.median(map(width, each)):.0%}")


if __name__ == "__main__":
    part = {x.__name__: x for x in (warm, models, intervals)}[sys.argv[1]]
    with scratch_suite() as suite:
        part(suite, checkouts(suite, [*sys.argv[2:], "d3a6cf2"][0]))
