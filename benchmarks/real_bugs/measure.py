"""Running `shark check` on a bug's model, and deciding whether it caught the bug."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.real_bugs.bug import Bug
from benchmarks.real_bugs.corpus import check_arguments

Case = dict[str, Any]  # a line of results.jsonl
IREES_CAUSES = ("error", "crash", "timeout")


class Checkout:
    """The suite that is measured. What it writes is kept for as long as its code stays the same."""

    def __init__(self, root: Path, work: Path) -> None:
        sources = b"".join(path.read_bytes() for path in sorted(root.glob("shark/**/*.py")))
        self.root = root
        self.releases = work / "releases"
        self.folder = work / "suites" / hashlib.sha256(sources).hexdigest()[:12]
        self.has_extreme = "--extreme" in self._shark_check(["--help"], work).stdout

    def check(self, bug: Bug, model: Path, release: str, extreme: bool) -> list[Case]:
        """No case at all if the command refused the model."""
        run = self.folder / model.name / (f"{release}-extreme" if extreme else release)
        log, results = run / "check.log", run / "results" / "results.jsonl"
        if not log.exists():
            run.mkdir(parents=True, exist_ok=True)
            arguments = [
                *check_arguments(bug),
                f"--iree_dir={self.releases / release}",
                f"--local_tank_cache={self.folder / 'cache'}",
                f"--results_dir={results.parent}",
            ]
            if extreme:
                arguments.append("--extreme")
            log.write_text(self._shark_check(arguments, model).stdout)
        lines = results.read_text().splitlines() if results.exists() else []
        return [json.loads(line) for line in lines]

    def miss(self, bug: Bug, model: Path, extreme: bool) -> str | None:
        """Why the bug was not caught, or None if it was."""
        broken = self.check(bug, model, bug.broken, extreme)
        if bug.fixed and any(map(blames_iree, broken)):
            return why_missed(broken, self.check(bug, model, bug.fixed, extreme))
        return why_missed(broken, None)

    def _shark_check(self, arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-m", "shark", "check", *arguments],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(self.root)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


def blames_iree(case: Case) -> bool:
    failed = case["outcome"] == "failed" and case["stage"] in ("run", "compare")
    return failed and case["cause"] in IREES_CAUSES


def why_missed(broken: Sequence[Case], fixed: Sequence[Case] | None) -> str | None:
    """A bug is caught by a case that blames IREE, and that passes on the release with the fix."""
    red = {case["id"] for case in broken if blames_iree(case)}
    if not red:
        return _describe(broken)
    if fixed is None or any(case["id"] in red and case["outcome"] == "passed" for case in fixed):
        return None
    return f"red, but with the fix: {_describe(fixed)}"


def _describe(cases: Sequence[Case]) -> str:
    words = []
    for case in cases:
        where = f" at {case['stage']} ({case['cause']})" if case["stage"] else ""
        words.append(f"{case['shape']} {case['outcome']}{where}")
    return ", ".join(words) or "refused"
