"""Where IREE's real binaries are, and which release they are."""

import functools
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from shark.errors import StageError, UsageError
from shark.system import process
from shark.system.journal import Journal

OLDEST, NEWEST = Version("3.12"), Version("3.14")  # the supported releases
# The commands on PATH are Python launchers, which add up to 0.6 s a call and can hide a crash.
_PACKAGE_FOLDERS = ("compiler/_mlir_libs", "_runtime_libs")
_ESSENTIAL = ("iree-compile", "iree-run-module", "iree-benchmark-module")


@dataclass(frozen=True)
class Tools:
    iree_dir: Path | None = None

    def __post_init__(self) -> None:
        if self.iree_dir and not any(map(self._own, (*_ESSENTIAL, "iree-profile"))):
            raise UsageError(f"--iree_dir: {self.iree_dir} holds none of IREE's tools")

    def find(self, name: str) -> Path | None:
        return self._own(name) or _first(_installed_folders(), name)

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

    def origins(self) -> str:
        """Which tools came from where, if --iree_dir has only some."""
        lacking = [name for name in _ESSENTIAL if self.iree_dir and not self._own(name)]
        if not lacking:
            return ""
        own = ", ".join(name for name in _ESSENTIAL if name not in lacking) or "iree-profile"
        return f"{own}: from {self.iree_dir}; {', '.join(lacking)}: from the installed packages"

    def notices(self) -> list[str]:
        notices = [self.origins()] if self.origins() else []
        release = self.release()
        if release and not OLDEST <= release <= NEWEST:
            notices.append(f"IREE {release} is outside the supported range, {OLDEST} to {NEWEST}")
        return notices

    def _own(self, name: str) -> Path | None:
        return _first(local_folders(self.iree_dir), name) if self.iree_dir else None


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


def _first(folders: list[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


@functools.cache
def _version(compiler: Path, _changed: int) -> str:
    try:
        output = process.run([compiler, "--version"], Journal(timeout=20)).stdout
    except StageError:
        return "unknown"
    match = re.search(r"compiler version (.+)", output)
    return match[1].strip() if match else "unknown"
