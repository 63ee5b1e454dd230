"""Telling builds of IREE apart, and keeping one so that a later night can compile with it.

A release is kept by its number. Any other build goes to `toolchains/<digest>.zip` in the store of
builds. That is the only place from which one is run, and it is never the store of results.
"""

import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from packaging.version import Version

from shark.errors import StageError
from shark.schema.changes import Toolchain
from shark.schema.values import RELEASE
from shark.store import releases
from shark.store.cache import Cache
from shark.store.remote import Remote
from shark.system.files import key_of
from shark.system.journal import Journal
from shark.system.log import log
from shark.toolchain import compiler, runner
from shark.toolchain.tools import Tools, compiler_files, is_of_the_system, runtime_files

_MAX_BYTES = 16 << 30
_KEPT = re.compile(r"toolchains/[0-9a-f]{64}\.zip")
_ORPHAN_S = 7 * 24 * 3600  # a younger build that no stored night names may be of one under way
_LIBRARY = "libIREECompiler*"
# A build tree's stub finds its library by an absolute path, where a newer build may lie by now.
_LAUNCHER = """#!/bin/sh
LD_LIBRARY_PATH="$(dirname "$0")/tools" exec "$(dirname "$0")/tools/iree-compile" "$@"
"""


class Lost(StageError):
    """A build can no longer be had, however often one tries."""


def identify(tools: Tools, cache: Cache) -> Toolchain:
    def digest(*groups: Sequence[Path] | None) -> str:
        own = {path for group in groups for path in group or () if not is_of_the_system(path)}
        return key_of(sorted({cache.digest(path) for path in own})) if all(groups) else ""

    return Toolchain(
        tools.compiler_version(),
        digest(compiler_files(tools.path(compiler.TOOL))),
        digest(*(runtime_files(tools.path(tool)) for tool in (runner.TOOL, runner.BENCHMARK_TOOL))),
        _release(tools),
    )


def _release(tools: Tools) -> str:
    """Empty unless pip installed every tool at one final version. Candidates do not last."""
    versions = set()
    for tool in (compiler.TOOL, runner.TOOL, runner.BENCHMARK_TOOL):
        if not (found := tools.package_version(tool)):
            return ""
        versions.add(Version(found))
    version = versions.pop()
    return "" if versions or version.is_prerelease or version.local else str(version)


def _name(toolchain: Toolchain) -> str:
    return f"toolchains/{key_of([toolchain.compiler, toolchain.runtime])}.zip"


def keep(tools: Tools, toolchain: Toolchain, remote: Remote, cache: Cache) -> None:
    name = _name(toolchain)
    if toolchain.release or not (toolchain.compiler and toolchain.runtime) or remote.info(name):
        return
    with cache.scratch() as scratch:
        with zipfile.ZipFile(scratch / "build", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
            for top in _files(tools):
                for path in (top, *top.rglob("*")):
                    out.write(path, "tools" / path.relative_to(top.parent))
        remote.upload(scratch / "build", name)


def prune(remote: Remote, needed: Collection[Toolchain], known: Collection[Toolchain]) -> None:
    """Remove the builds that are not needed. `known` are all that the stored nights name."""
    kept, released = {*map(_name, needed)}, {*map(_name, known)}
    stored = (f"toolchains/{file}" for file in remote.list("toolchains"))
    for name in (x for x in stored if _KEPT.fullmatch(x) and x not in kept):
        if name in released or remote.age(name) > _ORPHAN_S:
            remote.remove(name)
            log.info(f"removed {remote.label}/{name}, which no case needs")


def _files(tools: Tools) -> list[Path]:
    found = map(tools.find, (compiler.TOOL, runner.TOOL, runner.BENCHMARK_TOOL, "iree-profile"))
    folder = tools.path(compiler.TOOL).resolve().parent
    # The compiler looks for its linker and its bitcode beside itself, or beside its library.
    patterns = (_LIBRARY, "iree-lld", "iree_platform_libs")
    beside = [
        x for each in patterns for at in (folder, folder.parent / "lib") for x in at.glob(each)
    ]
    return [*filter(None, found), *beside]


def restore(
    toolchain: Toolchain, remote: Remote | None, cache: Cache, journal: Journal, held: ExitStack
) -> Path:
    """A folder for --iree_dir. Raises unless it holds the very build that was kept.

    `toolchain` is from the store of results, so nothing in it may choose what is run.
    """
    if toolchain.release:
        if not RELEASE.fullmatch(toolchain.release):
            raise Lost(f"{toolchain.release!r} is no release's number")
        folder = releases.install(toolchain.release, cache, journal, held)
        _check(folder, toolchain, cache)
        return folder
    if not remote:
        raise StageError("without --builds_url, a build folder has no paired timing", "setup")
    item = cache.root / "releases" / key_of([remote.label, _name(toolchain)])
    with cache.filling(item.parent):
        if not cache.hold(item, held):
            with cache.scratch() as scratch:
                _unpack(_name(toolchain), remote, scratch)
                _check(scratch, toolchain, cache)
                if any((scratch / "tools").glob(_LIBRARY)):
                    (scratch / compiler.TOOL).write_text(_LAUNCHER)
                    (scratch / compiler.TOOL).chmod(0o755)
                cache.commit(scratch, item, held)
    loaded = compiler_files(Tools(item).path(compiler.TOOL)) or ()
    if (item / compiler.TOOL).exists() and any(
        path.match(_LIBRARY) and not path.is_relative_to(item) for path in loaded
    ):
        raise Lost("its compiler insists on the library of another build")
    return item


def _unpack(name: str, remote: Remote, folder: Path) -> None:
    try:
        remote.download(name, folder / "build", _MAX_BYTES)
        with zipfile.ZipFile(folder / "build") as archive:
            archive.extractall(folder)
    except FileNotFoundError:
        raise Lost(f"{remote.label}/{name} is not there") from None
    except (zipfile.BadZipFile, zlib.error) as error:
        raise Lost(f"{remote.label}/{name} is damaged: {error}") from error
    (folder / "build").unlink()
    for path in folder.glob("tools/*"):
        path.chmod(0o755)


def _check(folder: Path, wanted: Toolchain, cache: Cache) -> None:
    if not identify(Tools(folder), cache).same_build(wanted):
        raise Lost("its files are not those that were used that night")
