"""Where IREE's real binaries are, which release they are, and the files that they load."""

import functools
import importlib.util
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from importlib import metadata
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
        return self._own(name) or first_in(_installed_folders(), name)

    def path(self, name: str) -> Path:
        if found := self.find(name):
            return found
        raise StageError(f"{name} was not found: pip install -U {_package_of(name)}", "machine")

    def compiler_version(self) -> str:
        compiler = self.path("iree-compile")
        return _version(compiler, compiler.stat().st_mtime_ns)

    def release(self) -> Version | None:
        """The compiler's major and minor version. A build from source may have none."""
        return _release(self.compiler_version())

    def stock(self) -> "Tools":
        """The installed tools, if their compiler is of the same version. Otherwise these."""
        installed = Tools()
        if self.iree_dir and installed.find("iree-compile"):
            return installed if installed.compiler_version() == self.compiler_version() else self
        return self

    def package_version(self, name: str) -> str:
        """Of the package that a tool came in. Empty unless pip installed it."""
        roots = [str(x.parent) for x in self.path(name).parents if x.name == "iree"][:1]
        found = next(iter(metadata.distributions(name=_package_of(name), path=roots)), None)
        return found.version if found else ""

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
        return first_in(local_folders(self.iree_dir), name) if self.iree_dir else None


def _package_of(tool: str) -> str:
    return "iree-base-compiler" if tool == "iree-compile" else "iree-base-runtime"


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


def first_in(folders: list[Path], name: str) -> Path | None:
    return next(filter(Path.is_file, _places(tuple(folders), name)), None)


@functools.cache
def _places(folders: tuple[Path, ...], name: str) -> list[Path]:
    return [folder / name for folder in folders]


@functools.cache
def _release(compiler_version: str) -> Version | None:
    try:
        version = Version(compiler_version.partition(" ")[0])
    except InvalidVersion:
        return None
    return Version(f"{version.major}.{version.minor}")


@functools.cache
def _version(compiler: Path, _changed: int) -> str:
    try:
        output = process.run([compiler, "--version"], Journal(timeout=20)).stdout
    except StageError:
        return "unknown"
    match = re.search(r"compiler version (.+)", output)
    return match[1].strip() if match else "unknown"


_INTERPRETER = re.compile(r"((ba|da|z|k)?sh|python[\d.]*|perl)")
# A script's way of naming its own folder, as in "$(dirname "$0")/real" or "$HERE/real".
_UNKNOWN_FOLDER = re.compile(r".*([)}`]|\$\w+)(?=/)")


def compiler_files(tool: Path) -> list[Path] | None:
    """Every file whose change may change what `tool` writes. None if that cannot be told."""
    real = tool.resolve().parent
    # iree-compile is a stub over this library, which a rebuild can leave as it was.
    libraries = _libraries(real) or _libraries(real.parent / "lib")
    scripts = _scripts(tool, [])
    if libraries and not scripts:
        return [tool, *libraries]
    programs, loaded = _trace(tool)
    interpreters = [each for each in programs if _INTERPRETER.fullmatch(each.name)]
    if len(interpreters) > len(scripts) or len(programs) == len(interpreters):
        return None  # a script ran that we have not found, or no compiler did
    return [tool, *sorted({*libraries, *scripts, *programs, *loaded})]


def runtime_files(tool: Path) -> list[Path] | None:
    """Likewise for one of the runtime's tools, which need no library of the compiler's."""
    return compiler_files(tool) if _scripts(tool, []) else [tool, *_trace(tool)[1]]


def is_of_the_system(path: Path) -> bool:
    """Such as the shell and the C library, which differ between machines with one build."""
    in_system = str(path.resolve()).startswith(("/lib", "/bin/", "/usr/lib", "/usr/bin/"))
    return in_system and "iree" not in path.name.lower()


def _libraries(folder: Path) -> list[Path]:
    return sorted({path.resolve() for path in folder.glob("libIREECompiler*")})


def _trace(tool: Path) -> tuple[list[Path], list[Path]]:
    """The programs that `tool --version` starts, and their libraries, from glibc's loader."""
    with tempfile.TemporaryDirectory() as folder:
        logging = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/log"}
        try:
            process.run([tool, "--version"], Journal(timeout=20), env=logging)
        except StageError:
            return [], []
        log = "".join(path.read_text(errors="replace") for path in Path(folder).iterdir())
    started = (shutil.which(name) for name in re.findall(r"transferring control: (.+)", log))
    loaded = (Path(name) for name in re.findall(r"calling init: (.+)", log))
    return [Path(name) for name in started if name], [path for path in loaded if path.is_file()]


def _scripts(path: Path, found: list[Path]) -> list[Path]:
    """`found`, with `path` if it is a script, and the scripts that its text names."""
    if path.resolve() in found or not (path.is_file() and os.access(path, os.R_OK)):
        return found
    with path.open("rb") as file:
        if file.read(2) != b"#!":
            return found
    found.append(path.resolve())
    text = os.path.expandvars(path.read_text(errors="replace").partition("\n")[2])
    for word in re.findall(r"[^\s=;]*/[^\s;]*", re.sub("['\"]", "", text)):
        if len(word) < 255:
            _scripts(path.parent / _UNKNOWN_FOLDER.sub(".", word), found)
    return found
