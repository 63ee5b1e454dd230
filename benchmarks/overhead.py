"""What the harness adds to IREE's own tools, and how collection scales."""

import shutil
import statistics
import subprocess
import sys

import numpy as np

from benchmarks import scratch_suite, timed
from shark.toolchain.devices import BACKENDS
from shark.toolchain.tools import Tools
from tests.programs import matmuls, rotation

ENTRIES, ROUNDS = 50, 3
EMPTY = "import pytest\n@pytest.mark.parametrize('case', range({}))\ndef test_module(case): pass\n"


def bare(suite):
    flags = [*BACKENDS["cpu"].flags, "--iree-llvmcpu-target-cpu=host"]
    for folder in suite.tank.iterdir():
        [mlir] = folder.glob("*.mlir")
        subprocess.run([Tools().path("iree-compile"), mlir, *flags, "-o", "m.vmfb"], check=True)
        call = ["--module=m.vmfb", "--device=local-task", "--function=forward"]
        data = [f"--input=@{folder}/x.npy", f"--expected_output=@{folder}/y.npy"]
        subprocess.run(
            [Tools().path("iree-run-module"), *call, *data], check=True, capture_output=True
        )


def run(suite):
    assert suite.test("-q", "-k", "static").status == 0


def cold_and_warm(suite):
    for n in range(ENTRIES):
        x = rotation(8 + n)
        folder = suite.plain(f"m{n}", matmuls(8 + n, 2), [x], [x @ x @ x])
        np.save(folder / "x.npy", np.ascontiguousarray(x))
        np.save(folder / "y.npy", x @ x @ x)
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(suite.cache, ignore_errors=True)
        rounds.append([timed(each, suite)[0] for each in (bare, run, run)])
    tools, cold, warm = map(statistics.median, zip(*rounds, strict=True))
    print(f"bare {tools:.1f} s, cold {cold:.1f} s ({cold / tools:.2f}x), warm {warm:.2f} s")
    one = statistics.median(timed(suite.test, "-q", "-k", "m0_torch_static")[0] for _ in range(5))
    each = (warm - one) / (ENTRIES - 1)
    print(f"warm: {one - each:.2f} s and {each * 1e3:.1f} ms a case")


def collection(suite):
    for rows in (1_000, 10_000):
        lines = (f"org/m{n},torch,1e-3,data-tiling,text\n" for n in range(rows))
        suite.list.write_text("model_name,framework,rtol,flags,tags\n" + "".join(lines))
        (suite.root / "test_empty.py").write_text(EMPTY.format(6 * rows))
        commands = (["pytest", "--disable-plugin-autoload", "test_empty.py"], ["shark", "test"])
        times = [
            [
                timed(
                    subprocess.run,
                    [sys.executable, "-m", *x, "--co", "-qq"],
                    check=True,
                    capture_output=True,
                )[0]
                for x in commands
            ]
            for _ in range(ROUNDS)
        ]
        empty, ours = map(statistics.median, zip(*times, strict=True))
        print(f"{rows} rows: {ours:.2f} s, empty test {empty:.2f} s ({ours / empty:.2f}x)")


if __name__ == "__main__":
    for part in (cold_and_warm, collection):
        with scratch_suite() as suite:
            part(suite)
