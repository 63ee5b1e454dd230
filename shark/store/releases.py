"""IREE's published releases, installed side by side."""

import functools
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from packaging.version import Version

from shark.errors import StageError, UsageError
from shark.settings import Settings
from shark.store.cache import Cache
from shark.system import machine_lock, process
from shark.system.files import key_of
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import excerpt
from shark.toolchain.tools import Tools

_PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")


def tools_of(iree: Path | str | None, settings: Settings) -> Tools:
    """The tools of a `Build.iree`. A release is installed if need be."""
    if not isinstance(iree, str):
        return Tools(iree)
    folder, _ = _held_release(iree, settings.cache_dir, settings.stage_timeout)
    return Tools(folder)


@functools.cache
def _held_release(version: str, cache: Path, timeout: float) -> tuple[Path, ExitStack]:
    """The stack stays open, which keeps the release in the cache until this process ends."""
    held = ExitStack()
    try:
        with machine_lock.shared():
            return install(version, Cache(cache), Journal("pip", timeout), held), held
    except StageError as error:
        raise UsageError(f"IREE {version}: {error}") from error


def published(nightly: bool, journal: Journal) -> list[str]:
    """Oldest first, from the package index that pip is set up to use."""
    argv = [*_PIP, "index", "versions", "iree-base-compiler"]
    if nightly:
        argv.append("--pre")
    finished = process.run(argv, journal)
    if not (listed := re.search(r"^Available versions: (.+)", finished.stdout, re.MULTILINE)):
        raise StageError(f"cannot list IREE's releases: {excerpt(finished.stderr)}", "machine")
    return sorted(listed[1].split(", "), key=Version)


def install(version: str, cache: Cache, journal: Journal, held: ExitStack) -> Path:
    """A folder for --iree_dir. Only the binaries are used, so no dependency is installed."""
    wanted = [f"iree-base-{part}=={version}" for part in ("compiler", "runtime")]
    return _install(f"IREE {version}", version, wanted, cache, journal, held)


def runtime_for(architecture: str, version: str, settings: Settings) -> Path:
    """A folder with a release's runtime for Linux on another kind of CPU."""
    return _held_runtime(architecture, version, settings.cache_dir, settings.stage_timeout)[0]


@functools.cache
def _held_runtime(
    architecture: str, version: str, cache: Path, timeout: float
) -> tuple[Path, ExitStack]:
    held, name = ExitStack(), f"the runtime of IREE {version} for {architecture}"
    wanted = [f"iree-base-runtime=={version}", f"--platform=manylinux_2_28_{architecture}"]
    try:
        journal = Journal("pip", timeout)
        return _install(name, key_of(wanted), wanted, Cache(cache), journal, held), held
    except StageError as error:
        advice = ["with no way to the package index, unzip that wheel and set runtime_dir"]
        raise StageError(f"{name}: {error}", "machine", advice=advice) from error


def _install(
    name: str, key: str, wanted: Sequence[str], cache: Cache, journal: Journal, held: ExitStack
) -> Path:
    item = cache.root / "releases" / key
    with cache.filling(item.parent):
        if cache.hold(item, held):
            return item
        log.info(f"installing {name}")
        with cache.scratch() as scratch:
            options = ["--no-deps", "--no-compile", "--only-binary=:all:", "--target", scratch]
            if (finished := process.run([*_PIP, "install", *options, *wanted], journal)).status:
                reason = "".join(re.findall(r"^ERROR: (.*)", finished.stderr, re.MULTILINE)[-1:])
                raise StageError(f"it cannot be installed: {reason}", "setup")
            cache.commit(scratch, item, held)
    return item
