"""`shark scan`: each MLIR file in a folder, with the data that lies beside it, as a list."""

import collections
import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.frontends.data import data_files, files_in, holds_tensors, read_data
from shark.frontends.data.arrays import Data, printable
from shark.frontends.mlir.calls import FittedCall
from shark.frontends.mlir.entry import checked_calls
from shark.frontends.mlir.interface import read_interface
from shark.text import first_line

_SUFFIXES = (".mlir", ".mlirbc")
# iree-run-module's own absolute tolerances, where they are not the list's default.
_THRESHOLDS = {"f16": "0.001", "bf16": "0.01"}


@dataclass(frozen=True)
class Scanned:
    """The cells of a row."""

    source: str
    data: str
    rtol: str
    atol: str
    timed_only: bool = False  # it has no goldens


@dataclass(frozen=True)
class Scan:
    """What became of every file. Paths start at the folder that was scanned."""

    cases: list[Scanned]
    skipped: dict[str, str]  # MLIR and data that make no case, each with the reason
    others: list[str]  # files that are neither


def scan(root: bytes) -> Scan:
    os.chdir(root)
    files, skipped = [], dict[Path, str]()
    for file in files_in(Path()):
        if printable(file) == str(file):
            files.append(file)
        else:
            skipped[file] = "its path is not UTF-8, as a list must be; rename it"
    modules = [file for file in files if file.suffix.lower() in _SUFFIXES]
    data = [file for file in files if holds_tensors(file)]
    cases, read = dict[Path, Scanned](), dict[Path, set[Path]]()
    for module, places in _data_by_module(modules, data, skipped).items():
        cases |= _cases_of(module, places, read, skipped)
    used = set[Path]().union(*read.values())
    for place in _parts_of_others([*cases, *skipped], read):
        cases.pop(place, None)
        skipped.pop(place, None)
    reported = {*modules, *skipped, *(place for place in cases if place.is_file())}
    return Scan(
        list(cases.values()),
        {printable(place): printable(problem) for place, problem in skipped.items()},
        [str(x) for x in files if _real(x) not in used and not reported & {x, *x.parents}],
    )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a link to itself


def _data_by_module(
    modules: Sequence[Path], data: Sequence[Path], skipped: dict[Path, str]
) -> dict[Path, list[Path]]:
    """Each module's `data` cells, from the files for which it is the nearest above."""
    beside: dict[Path, list[Path]] = {}
    for module in modules:
        beside.setdefault(module.parent, []).append(module)
    below: dict[Path, list[Path]] = {}
    for file in data:
        if folder := next((x for x in file.parents if x in beside), None):
            below.setdefault(folder, []).append(file)
        else:
            skipped[file] = "no MLIR file lies beside it, or in a folder above it"
    # A folder of data is read to any depth, so it must not have another case in it.
    with_cases = {folder for module in modules for folder in module.parent.parents}
    owned: dict[Path, list[Path]] = {module: [] for module in modules}
    for folder, files in below.items():
        nearest = beside[folder]
        alone = len({module.stem for module in nearest}) == 1
        if alone and folder not in with_cases and _is_one_case(folder, files):
            owned[nearest[0]].append(folder)
            continue
        for file in files:
            inner = (x for x in reversed(file.parents) if x.parent.is_relative_to(folder))
            place = next((x for x in inner if x != folder and x not in with_cases), file)
            owner = nearest[0] if alone else _owner(place.relative_to(folder), nearest)
            if place.suffix.lower() == ".npy":
                skipped[place] = "no flag file names it, and its folder has other cases"
            elif not owner:
                skipped[place] = (
                    "its folder has several MLIR files, and its name begins as none of theirs"
                )
            elif place not in owned[owner]:
                owned[owner].append(place)
    return owned


def _is_one_case(folder: Path, files: Sequence[Path]) -> bool:
    """It is, unless it has a flag file or an .npz of its own, each of which is a case."""
    return all(file.suffix.lower() == ".npy" for file in files if file.parent == folder)


def _owner(data: Path, modules: Sequence[Path]) -> Path | None:
    """The module with the longest name that the data's begins with."""
    named = [x for x in modules if re.match(rf"{re.escape(x.stem)}($|[\W_])", str(data))]
    return max(named, key=lambda module: len(module.stem), default=None)


def _cases_of(
    module: Path, places: Sequence[Path], read: dict[Path, set[Path]], skipped: dict[Path, str]
) -> dict[Path, Scanned]:
    """Notes in `read` the files that each place's data comes from."""
    try:
        if not places:
            raise UsageError("no data of its own lies beside it")
        interface = read_interface(module)
    except UsageError as error:
        skipped[module] = str(error)
        skipped |= dict.fromkeys(places, f"it is data for {module}, which is skipped")
        return {}
    cases = {}
    for place in places:
        try:
            data = read_data(place, download=False)
            read[place] = set(map(_real, data.files))
            rtol, atol = _tolerance(data, checked_calls(interface, data))
            cases[place] = Scanned(
                source=str(module),
                data=str(place),
                rtol=rtol,
                atol=atol,
                timed_only=all(each.timed_only for each in data.sets),
            )
        except UsageError as error:
            skipped[place] = str(error)
    return cases


def _parts_of_others(places: Sequence[Path], read: dict[Path, set[Path]]) -> Iterator[Path]:
    """Those that are no case, since a flag file elsewhere names all that they hold."""
    named = {
        file for place in read for file in read[place] if not file.is_relative_to(_real(place))
    }
    for place in places:
        files = data_files(place, media=False) if place in read else [place]
        if all(_real(file) in named for file in files):
            yield place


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


def list_of(
    cases: Sequence[Scanned],
    further: Mapping[str, Sequence[str]],
    comments: Sequence[str],
    root: Path,
    home: Path,
) -> bytes:
    """The cases' paths start at `root`, and the list's will start at `home`.

    `further` has more columns, each with a cell for every case.
    """

    def cell(name: str) -> str:
        path = os.path.relpath(root.resolve() / name, home)
        if printable(path) != path:
            raise UsageError(f"{printable(path)} is not UTF-8, as a list must be; rename it")
        return f"./{path}" if ":" in path else path  # or it would be read as scheme:name

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model_name", "source", "data", "rtol", "atol", *further])
    names = _names(cases, root.resolve().name)
    for name, case, *more in zip(names, cases, *further.values(), strict=True):
        writer.writerow([name, cell(case.source), cell(case.data), case.rtol, case.atol, *more])
    text.writelines(f"# {first_line(comment)}\n" for comment in comments)
    return text.getvalue().encode()


def _names(cases: Sequence[Scanned], root: str) -> list[str]:
    """A case is named after its folder, and its MLIR and data where those tell it from others."""
    rows = collections.Counter(case.source for case in cases)
    modules = collections.Counter(Path(source).parent for source in rows)
    names, taken = [], collections.Counter[str]()
    for case in cases:
        source = Path(case.source)
        parts = [*source.parent.parts]
        if modules[source.parent] > 1:
            parts.append(source.stem)
        if rows[case.source] > 1:
            parts.append(Path(case.data).stem)
        name = re.sub(r"[^\w./-]", "_", "/".join(parts) or root, flags=re.ASCII)[-170:]
        # Rows must differ in their entries' folders too, which know neither slashes nor case.
        taken[folder := name.replace("/", "_").lower()] += 1
        names.append(name if taken[folder] == 1 else f"{name}~{taken[folder]}")
    return names
