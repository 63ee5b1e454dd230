"""Further modules that make a sequence of calls on a model's, since IREE's tools make only one.

The driver is written for its sequence, in the VM's own dialect, which compiles in a few hundredths
of a second. What needs the device is in helper modules, which are the same for every sequence.
"""

import dataclasses
import re
import struct
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shark.system.files import key_of, write_atomically
from shark.system.journal import Journal
from shark.toolchain import compiler
from shark.toolchain.module import Argument, Binary, Call
from shark.toolchain.tools import Tools

_KEY = "shark: next call"
MARKER = f"=== {_KEY} ===\n\n"  # on standard error, before each call and after the last
_VIEW, _FENCE = "!vm.ref<!hal.buffer_view>", "!vm.ref<!hal.fence>"
_SHARED = "drivers"  # in the cache
_HEADER_BYTES = 1 << 16
_MISMATCH = re.compile(r"import function (.+) signature mismatch .* but got 0(\w*)_(\w*)")


class Source(NamedTuple):
    name: str
    text: str
    flags: tuple[str, ...] = ()  # all that iree-compile needs for it


class Convention(NamedTuple):
    """How a function is called, where that is not what its calls expect."""

    results: int
    fenced: bool  # it takes a fence to wait for and one to signal


@dataclass(frozen=True)
class Driver:
    """It returns each call's outputs in turn, but of the carried ones only the last call's.

    After those, which are all that `call.output_types` lists, it returns the `watched` inputs.
    """

    sources: tuple[Source, ...]  # in the order in which they are loaded, after the model
    call: Call
    counts: tuple[int, ...]  # of the outputs that it returns for each call, without carried ones
    watched: tuple[tuple[int, int], ...]  # the number of a call, and the position of its input


def write(
    module: Path,
    sequence: Sequence[Call],
    watch: bool = True,
    conventions: Mapping[str, Convention] | None = None,
) -> Driver:
    """Each output is copied as its call returns: it may share memory with the module's state."""
    conventions = conventions or {}
    sequence = [_adapted(call, conventions.get(call.function)) for call in sequence]
    body, module_name = _Body(), _module_name(module)
    inputs: dict[str, Argument] = {}  # the driver's own, by their names in it
    outputs: dict[str, str] = {}  # likewise, each with its element type
    watched: dict[str, tuple[int, int]] = {}
    on_device: dict[Argument, str] = {}
    for number, call in enumerate(sequence):
        operands = []
        for position, argument in enumerate(call.inputs):
            name = on_device.get(argument) or f"%input{len(inputs)}"
            if argument not in on_device:
                inputs[name] = argument
                if watch and isinstance(argument.value, Path):
                    watched[name] = (number, position)
            operands.append((name, _VIEW))
        body.mark()
        callee, count = f"{module_name}.{call.function}", len(call.output_types)
        if call.function in conventions and conventions[call.function].fenced:
            results = body.call_fenced(callee, operands, count)
        else:
            results = body.call(callee, operands, [_VIEW] * count)
        on_device.update(zip(call.carried, results[call.returned :], strict=True))
        if number < len(sequence) - 1:
            results = [body.copy(result) for result in results[: call.returned]]
        outputs.update(zip(results, call.output_types, strict=False))
    body.mark()
    whole = Call(
        function="run",
        inputs=tuple(inputs.values()),
        output_types=tuple(outputs.values()),
        carried=sequence[-1].carried,
        from_user=sequence[0].from_user,
    )
    counts = tuple(call.returned for call in sequence)
    return Driver(
        body.sources([*inputs], [*outputs, *watched]), whole, counts, (*watched.values(),)
    )


def write_for_timing(module: Path, call: Call) -> Driver:
    """One call, on copies of the inputs that it overwrites, so that each is like the first."""
    body, inputs = _Body(), [f"%input{position}" for position in range(len(call.inputs))]
    operands = [(body.copy(x) if n in call.overwrites else x, _VIEW) for n, x in enumerate(inputs)]
    callee = f"{_module_name(module)}.{call.function}"
    results = body.call(callee, operands, [_VIEW] * len(call.output_types))
    whole = dataclasses.replace(call, function="run")
    return Driver(body.sources(inputs, results), whole, (call.returned,), ())


def convention_in(log: str, module: Path, sequence: Sequence[Call]) -> dict[str, Convention]:
    """What the runtime said of a function as it refused a driver. Empty if no driver can fit."""
    if not (found := _MISMATCH.search(log)):
        return {}
    function = found[1].removeprefix(f"{_module_name(module)}.")
    arguments, results = (letters.replace("v", "") for letters in found.group(2, 3))
    extra = {len(arguments) - len(call.inputs) for call in sequence if call.function == function}
    if set(arguments + results) - {"r"} or extra not in ({0}, {2}):
        return {}
    return {function: Convention(len(results), extra == {2})}


def as_if_called_directly(said: str, function: str) -> str:
    """The runtime's words of a failure, without the driver's part in it. Marks hold such words."""
    said = re.sub(r"(.*)while calling import; ?", r"\1", said, count=1)
    said = re.sub(r"\[ ?\d+\] bytecode shark_driver[^;\n]*; ", "", said)
    return said.replace("invoking function 'run'", f"invoking function '{function}'")


def build(driver: Driver, binary: Binary) -> list[Path]:
    """Its modules. The helpers are kept in the cache, and the driver beside the model's module."""
    *helpers, own = driver.sources
    shared = (binary.runner.cache or binary.path.parent) / _SHARED
    kept = [_compiled(source, binary.tools, shared) for source in helpers]
    return [*kept, _compiled(own, binary.tools, binary.path.parent)]


def keep_helper(name: str, tools: Tools, cache: Path) -> None:
    """Compile it ahead of its first use."""
    _compiled(_helper(name), tools, cache / _SHARED)


def _compiled(source: Source, tools: Tools, folder: Path) -> Path:
    tools = tools.stock()  # the compiler under test may be at fault
    stamp = [tools.compiler_version(), tools.path(compiler.TOOL).stat().st_mtime_ns]
    kept = folder / f"{source.name}-{key_of([source.text, stamp])[:16]}.vmfb"
    if not kept.exists():
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            mlir, built = Path(scratch, f"{source.name}.mlir"), Path(scratch, "module.vmfb")
            mlir.write_text(source.text, encoding="utf-8")
            # Its own journal: this command is no part of the case.
            compiler.compile_file(tools, mlir, source.flags, built, Journal(timeout=600))
            write_atomically(kept, built.read_bytes())
    return kept


def _helper(name: str) -> Source:
    return Source(name, Path(__file__).with_name(f"{name}.mlir").read_text(encoding="utf-8"))


def _adapted(call: Call, convention: Convention | None) -> Call:
    if not convention or convention.results == len(call.output_types) or call.carried:
        return call
    return dataclasses.replace(call, output_types=("",) * convention.results)


class _Body:
    """The driver's one function, as it is written."""

    def __init__(self) -> None:
        self._imports: dict[str, str] = {}
        self._helpers: dict[str, None] = {}
        self._steps: list[str] = []

    def mark(self) -> None:
        signature = f"(!vm.buffer, {_VIEW} ...)"
        self._steps.append(f"vm.call.variadic @hal.buffer_view.trace(%key, []) : {signature}")

    def call(
        self, callee: str, operands: Sequence[tuple[str, str]], types: Sequence[str]
    ) -> list[str]:
        """Each operand has its type. Returns the names of the results."""
        results = [f"%step{len(self._steps)}_{index}" for index in range(len(types))]
        signature = f"({', '.join(kind for _, kind in operands)}) -> ({', '.join(types)})"
        self._imports[callee] = f"vm.import private {_symbol(callee)}{signature}"
        assigned = f"{', '.join(results)} = " if results else ""
        given = ", ".join(name for name, _ in operands)
        self._steps.append(f"{assigned}vm.call {_symbol(callee)}({given}) : {signature}")
        return results

    def call_fenced(
        self, callee: str, operands: Sequence[tuple[str, str]], count: int
    ) -> list[str]:
        self._helpers["fences"] = None
        [done] = self.call("shark_fences.create", [], [_FENCE])
        results = self.call(callee, [*operands, ("%now", _FENCE), (done, _FENCE)], [_VIEW] * count)
        self.call("shark_fences.wait", [(done, _FENCE)], [])
        return results

    def copy(self, view: str) -> str:
        self._helpers["copier"] = None
        return self.call("shark_copier.copy", [(view, _VIEW)], [_VIEW])[0]

    def sources(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Source, ...]:
        types = ", ".join(_VIEW for _ in outputs)
        lines = [
            "vm.module @shark_driver {",
            f"vm.import private @hal.buffer_view.trace(%key: !vm.buffer, %views: {_VIEW} ...)",
            *self._imports.values(),
            f'vm.rodata private @key "{_KEY}"',
            "vm.export @run",
            f"vm.func @run({', '.join(f'{name}: {_VIEW}' for name in inputs)}) -> ({types}) {{",
            "%key = vm.const.ref.rodata @key : !vm.buffer",
            f"%now = vm.const.ref.zero : {_FENCE}",
            *self._steps,
            f"vm.return {', '.join(outputs)} : {types}" if outputs else "vm.return",
            "}}",
        ]
        helpers = map(_helper, self._helpers)
        return (*helpers, Source("driver", "\n".join(lines), ("--compile-mode=vm",)))


def _symbol(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'@"{escaped}"'


def _module_name(path: Path) -> str:
    """The first field of the file's FlatBuffer. A build folder may have no tool that prints it."""
    with path.open("rb") as file:

        def number_at(place: int, form: str = "<i") -> int:
            file.seek(place)
            return int(struct.unpack(form, file.read(struct.calcsize(form)))[0])

        start = file.read(_HEADER_BYTES).index(b"IREE") - 4  # where the root table's offset is
        table = start + number_at(start)
        field = table + number_at(table - number_at(table) + 4, "<H")
        length = number_at(field + number_at(field))
        return file.read(length).decode()
