"""A user's folder: a list, a tank, a cache, and the commands that they would type."""

import contextlib
import csv
import dataclasses
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from shark import cli
from shark.catalog.read import read_rows
from shark.pipeline import run_case
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.frameworks import FRAMEWORKS
from shark.settings import from_words
from shark.store import manifests, snapshots
from shark.store.remote import Remote
from shark.system import packages
from shark.toolchain.builds import builds_of
from shark.toolchain.tools import Tools
from tests import programs


@dataclass
class Ran:
    status: int
    output: str
    folder: Path

    @property
    def results(self):
        return [json.loads(x) for x in (self.folder / "results.jsonl").read_text().splitlines()]

    @property
    def run(self):
        return json.loads((self.folder / "run.json").read_text())

    def result(self, model, shape="static", device="cpu"):
        key = (model, shape, device)
        [found] = [x for x in self.results if (x["model"], x["shape"], x["device"]) == key]
        return found


class Suite:
    def __init__(self, root, modules=None):
        """`modules` is a store that it shares with other tests. To be sure to compile, unset it."""
        self.modules = modules
        self.root, self.tank, self.cache = root, root / "tank", root / "cache"
        self.list, self.tools = root / "all_models.csv", root / "tools"
        self.url = str(self.tank)
        self.tank.mkdir()
        self._rows = {}

    def row(self, name, **cells):
        self._rows[name] = {"model_name": name, "framework": "torch", **cells}
        columns = dict.fromkeys(column for row in self._rows.values() for column in row)
        with self.list.open("w", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self._rows.values())

    def plain(self, name, *arguments, cells=(), **parts):
        """Add a row, and its entry in the plain layout of other tanks, for tests of that."""
        self.row(name, **dict(cells))
        return programs.write_plain(self.tank, name, *arguments, **parts)

    def entry(self, name, *arguments, cells=(), **parts):
        """Add a row, and its entry in the suite's own format."""
        self.row(name, **dict(cells))
        made = programs.make_entry(self.root / "maker", name, *arguments, **parts)
        shutil.copytree(made.path, self.tank / made.path.parent.name, dirs_exist_ok=True)
        return made

    def built_entry(self, result):
        [folder] = self.cache.glob(f"entries/*/*/{result.entry}")
        return Entry(folder, manifests.parse_manifest((folder / "manifest.json").read_bytes(), ""))

    def snapshot(self, url, name, *entries):
        remote = Remote(url, writing=True)
        draft = snapshots.Draft(remote)
        for entry in entries:
            draft.add(entry.path.parent.name, entry)
        draft.write(name)
        snapshots.move_latest(remote, draft.snapshot)
        return draft

    def wrap(self, tool, script):
        """Put a shell script in a tool's place. In it, $REAL is the tool itself."""
        self.tools.mkdir(exist_ok=True)
        answer = '[ "$1" = --version ] && exec "$REAL" "$@"'
        path = self.tools / tool
        path.write_text(f"#!/bin/sh\nREAL='{Tools().path(tool)}'\n{answer}\n{script}\n")
        path.chmod(0o755)

    def spy(self, tool):
        """Returns a function that lists the tool's calls so far."""
        log = self.root / f"{tool}.log"
        self.wrap(tool, f"""echo "$@" >> '{log}'; exec "$REAL" "$@\"""")
        return lambda: log.read_text().splitlines() if log.exists() else []

    def options(self):
        tools = [f"--iree_dir={self.tools}"] if self.tools.exists() else []
        return [f"--tank_url={self.url}", f"--local_tank_cache={self.cache}", *tools]

    def _sharing(self, words):
        """None for a compiler of the test's own, which may go by more than its input."""
        own = any("--iree_dir" in str(x) or "--module_cache" in str(x) for x in words)
        if own or not self.modules or (self.tools / "iree-compile").exists():
            return []
        return [f"--module_cache_url={self.modules}", "--module_cache_write"]

    def case(self, name, *words, shape="static", device="cpu"):
        """Run one case in this process."""
        [row] = [each for each in read_rows(self.list) if each.name == name]
        settings = from_words([*self.options(), *self._sharing(words), *words])
        build = builds_of(dataclasses.replace(settings, device=(device,)))[0]
        return run_case(Case(row, shape, build), settings)

    def start(self, *words):
        command = [sys.executable, "-m", "shark", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.root, text=True, **pipes)

    def finish(self, process, folder="shark_results", timeout=280):
        output = process.communicate(timeout=timeout)[0]
        return Ran(process.returncode, output, self.root / folder)

    def start_test(self, *words):
        return self.start("test", "--device=cpu", *self.options(), *words)

    def test(self, *words, folder="shark_results"):
        """`shark test` on cpu, in this process. `start_test` gives it one of its own."""
        options = [*self.options(), *self._sharing(words), f"--results_dir={folder}"]
        words = ["test", "--device=cpu", *options, *words]
        with contextlib.chdir(self.root):
            return Ran(*self._capture([str(word) for word in words]), self.root / folder)

    def shark(self, *words, options=True):
        """Run any other command in this process, with the options that it takes."""
        words = [str(word) for word in words]
        if options:
            taken = options_of(words[0])
            shared = self._sharing(words) if words[0] in ("check", "bundle") else []
            words[1:1] = [x for x in (*self.options(), *shared) if x.partition("=")[0] in taken]
        folder = f"shark_{words[0]}" if words[0] in ("check", "gate") else "shark_results"
        return Ran(*self._capture(words), self.root / folder)

    def _capture(self, words):
        output = io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                status = cli.main(words)
            except SystemExit as stop:
                status = stop.code
        return status, output.getvalue()


def options_of(command):
    """Every spelling of every option that a command takes. Its --help shows only one of each."""
    [commands] = [x for x in cli._parser()._actions if x.dest == "command"]
    parser = commands.choices.get(command)
    return {name for x in parser._actions for name in x.option_strings} if parser else set()


def typical(result):
    """The accuracy of a result's typical input sets."""
    return [each for each in result["accuracy"] if each["ring"] == "typical"]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return value


def alive(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return status.stdout.strip()[:1] not in ("", "Z")


def needs(found, what):
    """Something that a laptop may lack, and that CI must have."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux and its loader")
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def needs_framework(name):
    """Some have no wheels for some systems, and their absence costs only their own tests."""
    absent = [x for x in FRAMEWORKS[name].packages if not packages.version(x)]
    return pytest.mark.skipif(bool(absent), reason=f"needs {' and '.join(absent)}")
