"""The figures of `shark reduce` in docs/figures.md: `marks` and `mutants` each print a table."""

import subprocess
from dataclasses import dataclass

from benchmarks import timed
from shark.pipeline.reproducer.readme import BEFORE_PASS, DISPATCH


@dataclass(frozen=True)
class Measured:
    seconds: float  # of the whole command
    output: str
    mlir: str = ""  # empty if no reproducer was written
    size: int = 0

    @property
    def lines(self):
        return len(self.mlir.splitlines())


def measure(python, words, folder):
    """Run `shark reduce` as a user would, and read what it wrote."""
    command = [python, "-m", "shark", "reduce", *map(str, words), "-o", str(folder)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    seconds, ran = timed(subprocess.run, command, text=True, **pipes)
    return Measured(seconds, ran.stdout) if ran.returncode else written(folder, seconds, ran.stdout)


def written(folder, seconds=0.0, output=""):
    [mlir] = (path for path in folder.glob("*.mlir") if path.name not in (DISPATCH, BEFORE_PASS))
    size = sum(path.stat().st_size for path in folder.iterdir())
    return Measured(seconds, output, mlir.read_text(), size)
