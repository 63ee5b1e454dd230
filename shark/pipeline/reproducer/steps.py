"""The steps of repro.sh: each is a run of the module, and the checks of what it gives."""

import dataclasses
import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from shark.schema.entry import Tensor
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, type_of
from shark.toolchain.driver import Source
from shark.toolchain.module import Call, buffer_type
from shark.verify.compare import Expected

COMPARISON = "compare.pyz"
_FLOATS = ("f16", "bf16", "f32", "f64")


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call, or through a driver several on one loaded module."""

    title: str
    call: Call
    drivers: tuple[Source, ...] = ()
    count: int  # of all that the run returns
    expected: Sequence[Expected]  # each with its position among that
    unchanged: tuple[tuple[int, str], ...] = ()  # inputs that come back: a position, and the file

    @property
    def flags(self) -> list[str]:
        return [*(f"--module={each.name}.vmfb" for each in self.drivers), *self.call.flags]

    @property
    def files(self) -> list[str]:
        """Where the script may write what the run returns."""
        carried = [str(each.value) for each in self.call.carried]
        return [f"rerun{n}.bin" for n in range(self.count - len(carried))] + carried

    @property
    def written(self) -> list[str]:
        return [f"--output=@{name}" for name in self.files]

    @property
    def for_python(self) -> list[Expected]:
        """The outputs whose verdict iree-run-module cannot always give."""
        return [x for x in self.expected if not _is_enough(x) or _loosest(x) != x.tolerance]

    def expectations(self, strict: bool = False) -> list[list[str]]:
        """iree-run-module's flags for each of its runs, since one run has one tolerance.

        An output that fails these is wrong. If they are `strict`, one that passes them is right.
        """
        groups: dict[tuple[float, float], list[Expected]] = {}
        for each in self.for_python if strict else self.expected:
            limits = each.tolerance if strict else _loosest(each)
            if limits and _can_compare(each, limits):
                groups.setdefault((limits.rtol, limits.atol), []).append(each)
        return [_expectations(group, self.count, *limits) for limits, group in groups.items()]


def step_lines(step: Step, repeat: int) -> Iterator[str]:
    run, files = ["call", "iree-run-module", *step.flags], step.files
    yield f"# {' '.join(step.title.split())}"
    further, expectations = step.for_python, step.expectations()
    for flags in expectations or ([] if further or step.unchanged else [[]]):
        yield line([*run, *flags, "--output_max_element_count=8"])
    write = line([*run, *step.written])
    is_written = bool(step.call.carried or step.unchanged or repeat > 1)
    if is_written:
        yield write
    for position, file in step.unchanged:
        said = shlex.quote(f"[FAILED] the call changed its input, {file}")
        yield f"cmp -s {shlex.join([file, files[position]])} || {{ echo {said} >&2; exit 1; }}"
    if further:
        checks = [*([] if is_written else [write]), *_python_checks(step, run)]
        if all(map(_is_enough, further)):
            strict = (line([*run, *flags]) for flags in step.expectations(strict=True))
            yield "# Outside the tolerance, rounding or ties may still explain an output."
            yield f"if ! {{ {' && '.join(strict)}; }} >/dev/null 2>&1; then"
            checks = [*(f"  {each}" for each in checks), "fi"]
        yield from checks
    if repeat > 1:
        digest = f"$(cat {shlex.join(files)} | cksum)"
        yield f"first={digest}"
        yield f"for turn in $(seq 2 {repeat}); do\n  {write}"
        yield f'  [ "{digest}" = "$first" ] || {{ echo "run $turn differs" >&2; exit 1; }}\ndone'


def _python_checks(step: Step, run: Sequence[str]) -> Iterator[str]:
    for each in step.for_python:
        if not ((limits := _loosest(each)) and _can_compare(each, limits)):
            kind = _buffer_type(each).replace("ui", "[us]*i")  # a raw file has no type or shape
            listing = line([*run, "--output_max_element_count=0"])
            result = f"grep -A1 -F 'result[{each.position}]'"
            yield f"{listing} | {result} | grep -q {shlex.quote(f'^{kind}=')}"
        words = [step.files[each.position], each.type, each.file, *_form(each.golden)]
        words.append(_limits(each.tolerance))
        if each.allowance:
            words += ["--allowance", _limits(each.allowance)]
        if each.any_answer:
            words.append("--any_answer")
        if each.keys is not None:
            words += ["--ties", each.keys_file, *_form(each.keys), str(each.axis)]
        yield f"compare {shlex.join(words)}"


def _form(array: Array) -> list[str]:
    return [type_of(array), "x".join(map(str, array.shape))]


def _limits(tolerance: Tolerance) -> str:
    limits = dataclasses.asdict(tolerance)
    return ",".join(f"{name}={float(x)}" for name, x in limits.items() if x is not None)


def _loosest(expected: Expected) -> Tolerance | None:
    """What every right answer is within. None if that can be anything."""
    if expected.any_answer or expected.keys is not None:
        return None
    own, other = expected.tolerance, expected.allowance or expected.tolerance
    return dataclasses.replace(own, rtol=max(own.rtol, other.rtol), atol=max(own.atol, other.atol))


def _can_compare(expected: Expected, limits: Tolerance) -> bool:
    """Whether iree-run-module can hold an output to that rtol and atol."""
    if expected.type != type_of(expected.golden) or math.isinf(limits.atol):
        return False
    if expected.type.startswith("u") and not expected.returned_as:
        return False
    integer = expected.type.lstrip("u") in ("i8", "i16", "i32", "i64")
    return expected.type in _FLOATS or (integer and limits.atol < 1)


def _is_enough(expected: Expected) -> bool:
    """Whether an output is right if iree-run-module finds it within its tolerance."""
    gates = expected.tolerance.min_snr, expected.tolerance.min_cosine, expected.framework
    return _can_compare(expected, expected.tolerance) and all(each is None for each in gates)


def _buffer_type(expected: Expected) -> str:
    element = expected.returned_as or expected.type
    return buffer_type(Tensor("", element, expected.golden.shape, ""))


def _expectations(wanted: Sequence[Expected], count: int, rtol: float, atol: float) -> list[str]:
    """iree-run-module's own comparison is the row's rule for floats, and is exact for integers."""
    outputs = ["(ignored)"] * max(count, wanted[-1].position + 1)
    for each in wanted:
        outputs[each.position] = f"{_buffer_type(each)}=@{each.file}"
    floats = dict.fromkeys(each.type for each in wanted if each.type in _FLOATS)
    return [
        *(f"--expected_output={each}" for each in outputs),
        *(f"--expected_{each}_threshold={atol!r}" for each in floats),
        f"--expected_rtol={rtol!r}",
    ]


def line(words: Iterable[str]) -> str:
    return " ".join(
        ("\\\n    " if word.startswith("--") else "") + shlex.quote(word) for word in words
    )
