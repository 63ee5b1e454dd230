"""Finding the cases in a folder: each MLIR file, with the data that lies beside it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.frontends.data import Data, members, read_data
from shark.frontends.mlir.calls import FittedCall
from shark.frontends.mlir.entry import checked_calls
from shark.frontends.mlir.interface import read_interface

_SUFFIXES = (".mlir", ".mlirbc")
# iree-run-module's own absolute tolerances, where they are not the list's default.
_THRESHOLDS = {"f16": "0.001", "bf16": "0.01"}


@dataclass(frozen=True)
class Scanned:
    """The cells of a row, or with a problem, what was skipped."""

    source: str
    data: str
    rtol: str = ""
    atol: str = ""
    problem: str = ""


def scan(root: Path) -> list[Scanned]:
    """Paths are relative to `root`. A case that would be refused comes with the reason."""
    os.chdir(root)
    found: list[Scanned] = []
    for folder, inner, _ in os.walk("."):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        found += _cases_in(Path(folder))
    return found


def _modules(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix in _SUFFIXES)


def _cases_in(folder: Path) -> Iterator[Scanned]:
    if not (modules := _modules(folder)):
        return
    owned: dict[Path, list[Path]] = {module: [] for module in modules}
    for data in _data_in(folder, shared=len({module.stem for module in modules}) > 1):
        if owner := _owner(data, modules):
            owned[owner].append(data)
        else:
            problem = "its folder has several MLIR files, and its name begins as none of theirs"
            yield Scanned("", str(data), problem=problem)
    for module, places in owned.items():
        yield from _cases_of(module, places)


def _data_in(folder: Path, shared: bool) -> list[Path]:
    """Each file that is a call by itself, and each folder of data that has no MLIR of its own."""
    found = members(folder)
    files = [path for path in found if path.parent == folder and path.suffix != ".npy"]
    inner = list(dict.fromkeys(path.parent for path in found if path.parent != folder))
    has_arrays = any(path.parent == folder and path.suffix == ".npy" for path in found)
    if found and not files and not shared and not any(map(_modules, inner)):
        return [folder]
    whole = [folder] if has_arrays and not files else []
    return [*files, *whole, *(path for path in inner if not _modules(path))]


def _owner(data: Path, modules: Sequence[Path]) -> Path | None:
    """Among several, the module with the longest name that the data's begins with."""
    if len({module.stem for module in modules}) == 1:
        return modules[0]
    named = [x for x in modules if re.match(rf"{re.escape(x.stem)}($|[\W_])", data.name)]
    return max(named, key=lambda module: len(module.stem), default=None)


def _cases_of(module: Path, places: Sequence[Path]) -> list[Scanned]:
    if not places:
        return [Scanned(str(module), "", problem="no data of its own lies beside it")]
    try:
        interface = read_interface(module)
    except UsageError as error:
        return [Scanned(str(module), "", problem=str(error))]
    cases, named = {}, {}
    for place in places:
        try:
            data = read_data(place)
            named[place] = {file.resolve() for file in data.files} - {place.resolve()}
            tolerance = _tolerance(data, checked_calls(interface, data))
            cases[place] = Scanned(str(module), str(place), *tolerance)
        except UsageError as error:
            cases[place] = Scanned(str(module), str(place), problem=str(error))

    def is_part_of_another(place: Path) -> bool:
        others = (file for other in named if other != place for file in named[other])
        return place != module.parent and any(x.is_relative_to(place.resolve()) for x in others)

    return [case for place, case in cases.items() if not is_part_of_another(place)]


def _tolerance(data: Data, calls: Sequence[FittedCall]) -> tuple[str, str]:
    """The cells rtol and atol that the data asks for. A row has one atol, for all its outputs."""
    stated = dict(flag.removeprefix("--expected_").partition("=")[::2] for flag in data.other_flags)
    if stated.get("--equality_mode") == "exact":
        return "0", "0"
    types = {golden.output_type for call in calls for golden in call.goldens if golden}
    limits = [stated.get(f"{each}_threshold", _THRESHOLDS.get(each, "")) for each in types]
    limits.append(stated.get("atol", ""))
    rtol, *atols = (_number(text) for text in (stated.get("rtol", ""), *limits))
    return rtol, max(filter(None, atols), key=float, default="")


def _number(text: str) -> str:
    try:
        return text and repr(float(text.removesuffix("f")))
    except ValueError:
        raise UsageError(f"expected a number for a tolerance, found {text!r}") from None
