"""The scripts behind docs/figures.md. Run each on an idle machine: python -m benchmarks.NAME"""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shark.catalog.read import read_rows, select_rows
from shark.schema.case import Build, Case

CATALOGUE = Path(__file__).parent.parent / "all_models.csv"


@contextlib.contextmanager
def scratch_suite():
    from tests.suite import Suite  # it loads pytest, which is slow for a wrapped compiler

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Suite(Path(folder))


def catalogue_case(name):
    """The model as its authors wrote it, on its row's flags."""
    row = select_rows(read_rows(CATALOGUE), [name])[0]
    return Case(dataclasses.replace(row, export=""), "static", Build())


def timed(function, *arguments, **options):
    """The seconds that a call takes, and its value."""
    start = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - start, value


def checkouts(folder, commit):
    """The code of that commit, unpacked in the folder, and this checkout's."""
    if not (earlier := folder / commit).exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=CATALOGUE.parent)
        earlier.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    return {commit: earlier, "now": CATALOGUE.parent}


def run_shark(code, *words, cwd=None):
    """The seconds that a command of that checkout takes. It must succeed."""
    argv, env = [sys.executable, "-m", "shark", *words], os.environ | {"PYTHONPATH": str(code)}
    seconds, ran = timed(subprocess.run, argv, cwd=cwd, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return seconds
