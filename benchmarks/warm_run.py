"""What a case of a warm run costs, beside an empty test and beside IREE's bare tools.

python -m benchmarks.warm_run --work DIR [--different 200] [--cases 1000]

A seeded sample of ONNX's operator cases is imported and compiled into DIR, once. Those that pass
are then listed under further names, each with an entry and a module of its own, until there are
enough. The suite shares nothing between rows, so each costs what a different case would.
"""

import argparse
import contextlib
import itertools
import random
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import timed
from shark.runs.record import read_run
from shark.toolchain.resident import COMMAND

EMPTY = "import pytest\n@pytest.mark.parametrize('case', range({}))\ndef test_module(case): pass\n"
HEADER = "model_name,framework,source,rtol,atol\n"
ROW = "{},onnx,{},1e-3,1e-7\n"  # ONNX's own tolerance
BARE_SAMPLE = 10


def python(*words):
    return timed(subprocess.run, [sys.executable, "-m", *words], capture_output=True)[0]


def shark_test(models, cache):
    """The seconds of a run, and its results."""
    options = [f"--models={models}", f"--local_tank_cache={cache}", "--stage_timeout=60"]
    seconds = python("shark", "test", "-q", "--device=cpu", "-k", "_static_cpu", *options)
    return seconds, read_run(Path("shark_results")).results


def write_sample(count):
    """Returns its list."""
    if not (models := Path("all_models.csv")).exists():
        from tests import operator_cases

        sample = random.Random(0).sample(operator_cases.collect(), count)
        for case in sample:
            operator_cases.write(case, Path(case.name))
        models.write_text(HEADER + "".join(ROW.format(x.name, x.name) for x in sample))
    return models


def passing_cases(count):
    return [x for x in shark_test(write_sample(count), "cache")[1] if x.outcome == "passed"]


def write_copies(passing, count):
    shutil.rmtree("copies", ignore_errors=True)
    rows = []
    for number, result in zip(range(count), itertools.cycle(passing)):
        name = f"{result.model}_{number}"
        for slot in ("entries/built/{}_onnx", "modules/{}_onnx_static_cpu"):
            shutil.copytree(f"cache/{slot.format(result.model)}", f"copies/{slot.format(name)}")
        rows.append(ROW.format(name, result.source))
    Path("copies.csv").write_text(HEADER + "".join(rows))


def bare_seconds(result):
    """As iree-test-suites does on every run, it compiles the case, and runs it once."""
    *compiling, _ = shlex.split(result.commands[0])
    seconds = timed(subprocess.run, [*compiling, "bare.vmfb"], check=True, capture_output=True)[0]
    running = shlex.split(result.commands[-1])
    running = [word for word in running if not word.startswith("--output=")]
    return seconds + timed(subprocess.run, running, check=True, capture_output=True)[0]


def measure(passing, count, rounds):
    write_copies(passing, count)
    Path("test_empty.py").write_text(EMPTY.format(count))
    shark_test("copies.csv", "copies")  # it notes the compiler's digest, and compiles drivers
    ours, empty = [], []
    for _ in range(rounds):
        empty.append(python("pytest", "-q", "--disable-plugin-autoload", "test_empty.py"))
        seconds, results = shark_test("copies.csv", "copies")
        assert len(results) == count
        assert all(x.outcome == "passed" and x.accuracy and x.compile.cached for x in results)
        ours.append(seconds)
    by_tools = [each for each in results if each.commands[-1] != COMMAND]
    bare = statistics.mean(map(bare_seconds, by_tools[:BARE_SAMPLE]))
    ours, empty = statistics.median(ours), statistics.median(empty)
    print(f"{count} cases ({len(passing)} different), {len(by_tools)} of them run by the tools")
    print(
        f"warm {ours:.2f} s, empty test {empty:.2f} s: {(ours - empty) / count * 1e3:.2f} ms more"
    )
    print(f"bare tools {bare * 1e3:.0f} ms a case: {bare * count / ours:.0f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--different", type=int, default=200, help="unless DIR has a list already")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(given.work):
        measure(passing_cases(given.different), given.cases, given.rounds)
