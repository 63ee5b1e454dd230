"""Reading, checking and sealing entries. A manifest may come from anyone: it is only data."""

import contextlib
import dataclasses
import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from shark.schema.entry import FORMAT, MANIFEST, Entry, File, Manifest, Program, Tensor
from shark.schema.inputs import TYPES, element_bytes
from shark.store.cache import Cache
from shark.system.files import FormatError, decode, encode, sha256_of

MAX_MANIFEST_BYTES = 16 << 20
MAX_ENTRY_BYTES = 512 << 30
DIALECTS = ("auto", "torch", "onnx", "stablehlo", "tosa", "tm_tensor", "linalg")
SHA256 = re.compile(r"[0-9a-f]{64}")
_FILE_NAME = re.compile(r"\w[\w-]{0,99}\.(mlir|mlirbc|irpa|safetensors|gguf|bin)", re.ASCII)


def parse_manifest(data: bytes, what: str) -> Manifest:
    manifest = decode(data, Manifest, FORMAT, what)
    if problem := next(_problems(manifest), None):
        raise FormatError(f"{what} is refused: {problem}")
    return manifest


def _problems(manifest: Manifest) -> Iterator[str]:
    for name, file in manifest.files.items():
        if not _FILE_NAME.fullmatch(name):
            yield f"{name!r} is not the plain name of a file of MLIR, weights or a tensor"
        if not SHA256.fullmatch(file.sha256) or file.size < 0:
            yield f"{name} has no valid checksum and size"
    if sum(file.size for file in manifest.files.values()) > MAX_ENTRY_BYTES:
        yield f"an entry may have at most {MAX_ENTRY_BYTES >> 30} GiB"
    if "static" not in manifest.programs:
        yield "it has no static program"
    for program in manifest.programs.values():
        yield from _program_problems(program, manifest.files)
        # A benchmark case of iree-test-suites has none, and its result says that it is not checked.
        timed_only = manifest.framework == "mlir" and all(x.unchecked for x in program.sets)
        ends = (program.sets[sequence[-1]] for sequence in program.sequences)
        if not program.sets or not (timed_only or all(each.goldens for each in ends)):
            yield "a program has no goldens to compare with"
    dynamic = manifest.programs.get("dynamic")
    if dynamic and manifest.format < 3 and not manifest.plain and dynamic.sizes < 2:
        yield "its dynamic program has inputs of one size only"


def _program_problems(program: Program, files: dict[str, File]) -> Iterator[str]:
    for function in (program.function, *program.functions):
        if not re.fullmatch(r"[\w$][\w$.-]*", function):
            yield f"{function!r} is not a function's name"
    if program.dialect not in DIALECTS:
        yield f"{program.dialect!r} is not a dialect"
    for scope, _ in program.parameters:
        if not re.fullmatch(r"[\w.-]*", scope):
            yield f"{scope!r} is not the name of a scope"
    if program.sets and (program.sets[0].continues or program.sets[0].ring != "typical"):
        yield "a program's first input set must be typical, and start a sequence"
    yield from _set_problems(program)
    for name in set(program.files) - files.keys():
        yield f"{name!r} has no checksum"
    for tensor in program.tensors:
        if tensor.type not in TYPES or min(tensor.shape, default=0) < 0:
            yield f"{tensor.file} has no valid type and shape"
        elif files[tensor.file].size != math.prod(tensor.shape) * element_bytes(tensor.type):
            yield f"the size of {tensor.file} does not fit its shape"


def _set_problems(program: Program) -> Iterator[str]:
    carried, written = program.carried, set[Tensor]()
    for number, each in enumerate(program.sets):
        if len(each.positions) != len(each.goldens):
            yield f"input set {number} has no output at some of {each.unchecked}"
        others = (each.references, each.answers, each.export_answers)
        if {*map(len, others)} - {0, len(each.goldens)}:
            yield f"input set {number} has references or answers for only some of its goldens"
        if len(each.rounding) not in (0, len(each.goldens)):
            yield f"input set {number} has the rounding of only some of its goldens"
        for ranking in each.rankings:
            if ranking.output not in each.positions or not 0 <= ranking.axis < len(
                ranking.keys.shape
            ):
                yield f"input set {number} has a ranking for no output, or along no axis"
        if any(golden.output_type not in ("", *TYPES) for golden in each.goldens):
            yield f"input set {number} has an output of no valid type"
        if any(tensor.file in carried and tensor not in written for tensor in each.inputs):
            yield f"input set {number} takes a tensor that no earlier set gives"
        for tensor in each.carried:
            if tensor.type not in TYPES or not re.fullmatch(r"\w{1,99}\.state", tensor.file):
                yield f"{tensor.file!r} is not a valid tensor with a plain name ending in .state"
        written.update(each.carried)


def cached_entries(cache: Cache, slot: Path) -> Iterator[Entry]:
    """The slot's entries with a sound manifest, most recently used first."""
    for item in cache.items(slot):
        with contextlib.suppress(FileNotFoundError, FormatError):
            data = (item / MANIFEST).read_bytes()
            if hashlib.sha256(data).hexdigest() == item.name:
                yield Entry(item, parse_manifest(data, str(item)))


def files_for(manifest: Manifest, shapes: Iterable[str]) -> list[str]:
    programs = [manifest.programs[shape] for shape in shapes if shape in manifest.programs]
    return list(dict.fromkeys(name for program in programs for name in program.files))


def damaged_files(cache: Cache, entry: Entry, shapes: Iterable[str]) -> list[str]:
    """The files that these shapes need and that are absent or damaged."""

    def sound(name: str) -> bool:
        try:
            return cache.digest(f"{entry.path}/{name}") == entry.manifest.files[name].sha256
        except FileNotFoundError:
            return False

    return [name for name in files_for(entry.manifest, shapes) if not sound(name)]


def seal(cache: Cache, scratch: Path, manifest: Manifest, slot: Path, held: ExitStack) -> Entry:
    """Checksum the files of a new entry, and move it into the cache."""
    names = files_for(manifest, manifest.programs)
    for path in scratch.glob("[!.]*"):
        if path.name in names:
            path.chmod(scratch.stat().st_mode & 0o666)  # IREE writes its archives with mode 0640
        else:
            path.unlink()
    files = {n: File(cache.digest(scratch / n), (scratch / n).stat().st_size) for n in names}
    return admit(cache, scratch, encode(dataclasses.replace(manifest, files=files)), slot, held)


def admit(cache: Cache, scratch: Path, data: bytes, slot: Path, held: ExitStack) -> Entry:
    """Move a scratch folder into the cache, under its manifest's digest."""
    manifest = parse_manifest(data, f"the manifest of {slot.name}")
    (scratch / MANIFEST).write_bytes(data)
    item = slot / sha256_of(scratch / MANIFEST)
    cache.commit(scratch, item, held)
    return Entry(item, manifest)
