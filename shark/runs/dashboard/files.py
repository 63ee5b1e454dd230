"""A night's logs and reduced reproducers, copied into the site so that its links work anywhere."""

import collections
import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from shark.runs import record
from shark.runs.archive import Stored
from shark.runs.nightly import reduced
from shark.schema.result import CaseResult
from shark.system.files import FormatError, key_of


def copy(
    stored: Stored, results: Sequence[CaseResult], folder: Path, known_too: bool
) -> dict[str, dict[str, str]]:
    """For each case, its files' names in `folder` by their titles. What is lost gets no link."""
    links: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def download(name: str, target: Path) -> None:
        stored.remote.download(f"{stored.folder}{name}", target, reduced.MAX_BYTES)

    for result in results:
        if (result.red or known_too) and record.log_names([result]):
            with contextlib.suppress(FileNotFoundError, FormatError):
                # As .txt, which a browser shows, and never runs.
                download(result.log, folder / (name := f"{key_of(result.id)[:16]}.txt"))
                links[result.id]["The full log"] = name
    for item in reduced.read(stored) if any(result.red for result in results) else ():
        stem = f"reduced-{key_of(item.folder)[:16]}"
        with (
            contextlib.suppress(FileNotFoundError, FormatError),
            tempfile.TemporaryDirectory() as at,
        ):
            for file in item.files:
                download(f"{reduced.FOLDER}/{item.folder}/{file}", Path(at, file))
            Path(at, "repro.sh").chmod(0o755)
            shutil.copyfile(Path(at, "README.md"), folder / f"{stem}.txt")
            shutil.make_archive(str(folder / stem), "zip", at)
            for case in item.cases:
                links[case][f"The bug report ({item.lines} lines of MLIR)"] = f"{stem}.txt"
                links[case]["The reduced reproducer"] = f"{stem}.zip"
    return links
