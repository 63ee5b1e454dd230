"""Where IREE's real binaries are, and which build they are."""

import functools
import importlib.util
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from shark.errors import StageError, UsageError
from shark.system import process
from shark.system.files import key_of
from shark.system.journal import Journal

OLDEST, NEWEST = Version("3.12"), Version("3.14")  # the supported releases
# The commands on PATH are Python launchers, which add up to 0.6 s a call and can hide a crash.
_PACKAGE_FOLDERS = ("compiler/_mlir_libs", "_runtime_libs")


@dataclass(frozen=True)
class Tools:
    iree_dir: Path | None = None

    def find(self, name: str) -> Path | None:
        return _find(self.iree_dir, name)

    def path(self, name: str) -> Path:
        if found := self.find(name):
            return found
        package = "iree-base-compiler" if name == "iree-compile" else "iree-base-runtime"
        raise StageError(f"{name} was not found: pip install -U {package}", "machine")

    def compiler_version(self) -> str:
        compiler = self.path("iree-compile")
        return _version(compiler, compiler.stat().st_mtime_ns)

    def release(self) -> Version | None:
        """The compiler's major and minor version. A build from source may have none."""
        try:
            version = Version(self.compiler_version().partition(" ")[0])
        except InvalidVersion:
            return None
        return Version(f"{version.major}.{version.minor}")

    def compiler_id(self, digest: Callable[[Path], str]) -> str:
        """Changes with the build. iree-compile is a stub that a rebuild can leave as it was."""
        stub = self.path("iree-compile")
        real = stub.resolve().parent
        libraries = _libraries(real) or _libraries(real.parent / "lib")
        if not libraries and (installed := _find(None, "iree-compile")):
            libraries = _libraries(installed.parent)  # a script around it, most likely
        return key_of([digest(path) for path in (stub, *libraries)])

    def warnings(self) -> list[str]:
        found = []
        own = [
            self.find(name) for name in ("iree-compile", "iree-run-module", "iree-benchmark-module")
        ]
        if self.iree_dir and not any(path and path.is_relative_to(self.iree_dir) for path in own):
            raise UsageError(f"--iree_dir: {self.iree_dir} holds none of IREE's tools")
        release = self.release()
        if release and not OLDEST <= release <= NEWEST:
            found.append(f"IREE {release} is outside the supported range, {OLDEST} to {NEWEST}")
        return found


def local_folders(iree_dir: Path) -> list[Path]:
    """A folder of tools, a build tree, an install tree, or a folder that pip installed into."""
    wheels = [iree_dir / "iree", *iree_dir.glob("lib/python*/site-packages/iree")]
    packaged = [root / folder for root in wheels for folder in _PACKAGE_FOLDERS]
    return [*packaged, iree_dir, iree_dir / "tools", iree_dir / "bin"]


@functools.cache
def _installed_folders() -> list[Path]:
    spec = importlib.util.find_spec("iree")
    roots = (spec and spec.submodule_search_locations) or ()
    return [Path(root, folder) for root in roots for folder in _PACKAGE_FOLDERS]


def _find(iree_dir: Path | None, name: str) -> Path | None:
    folders = [*(local_folders(iree_dir) if iree_dir else ()), *_installed_folders()]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _libraries(folder: Path) -> list[Path]:
    return sorted({path.resolve() for path in folder.glob("libIREECompiler*")})


@functools.cache
def _version(compiler: Path, _changed: int) -> str:
    try:
        output = process.run([compiler, "--version"], Journal(timeout=20)).stdout
    except StageError:
        return "unknown"
    match = re.search(r"compiler version (.+)", output)
    return match[1].strip() if match else "unknown"
