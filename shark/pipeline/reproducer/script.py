"""repro.sh: a case's commands, for a machine that has IREE's tools and nothing else of ours."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.pipeline.reproducer import judge
from shark.schema.entry import InputSet, Program, Tensor
from shark.schema.tensors import type_of
from shark.toolchain import compiler
from shark.toolchain.module import buffer_type, call_flags, weight_flags
from shark.verify.compare import Expected

_FLOATS = ("f16", "bf16", "f32", "f64")
_HEAD = """\
#!/bin/sh
# Exits with a status other than 0 for as long as the fault remains.
#   ./repro.sh                  compile, run and compare
#   ./repro.sh --skip-compile   use module.vmfb as it is, which needs only IREE's runtime
#   DEVICE=URI ./repro.sh       choose among several devices
set -eu
case "$*" in ""|--skip-compile) ;; *) sed -n 3,5p "$0" >&2; exit 2 ;; esac
cd "$(dirname "$0")"
"""


@dataclass(frozen=True)
class Steps:
    program: Program
    expected: Sequence[Sequence[Expected]]  # for each input set
    output_counts: Sequence[int]
    flags: Sequence[str]
    run_flags: Sequence[str]
    driver: str
    timeout: float | None  # only for a case that timed out
    repeat: int
    run: bool
    benchmark: bool

    @property
    def compile_command(self) -> list[str]:
        return compiler.compile_command(
            compiler.TOOL, self.program.mlir, self.flags, compiler.MODULE
        )

    @property
    def module_flags(self) -> list[str]:
        """What every call of the module starts with."""
        return [f"--module={compiler.MODULE}", *weight_flags(self.program, Path()), *self.run_flags]

    def run_command(self, number: int) -> list[str]:
        """One input set's call, by itself."""
        call = call_flags(self.program, self.program.sets[number], Path(), Path())
        wanted = _expectations(self.expected[number], self.output_counts[number])
        return ["iree-run-module", f"--device={self.driver}", *self.module_flags, *call, *wanted]


def script(steps: Steps) -> str:
    program, limit = steps.program, f"timeout {steps.timeout:g} " if steps.timeout else ""
    build = _command(steps.compile_command)
    body = ["", "if [ $# = 0 ]; then", f"  {limit}{build}", "fi"]
    if steps.run:
        device = f'--device="${{DEVICE:-{steps.driver}}}"'
        body += [
            "",
            "call() {",
            "  tool=$1; shift",
            f'  {limit}"$tool" {device} {_command(steps.module_flags)} "$@"',
            "}",
        ]
        for number, each in enumerate(program.sets):
            body += ["", f"# Input set {number}", *_check(each, number, steps)]
    else:
        body += ["test -s module.vmfb"]
    if steps.benchmark:
        body += [
            "",
            _command(
                [
                    "call",
                    "iree-benchmark-module",
                    *call_flags(program, program.timed_set, Path(), Path()),
                ]
            ),
        ]
    text = "\n".join([*body, "", "echo passed", ""])
    if steps.run and any(_needs_more(each) for wanted in steps.expected for each in wanted):
        return _HEAD + judge.FUNCTIONS + text
    return _HEAD + text


def _by_iree(expected: Expected) -> bool:
    """Whether iree-run-module can hold an output to its rtol and atol."""
    if expected.type != type_of(expected.golden) or math.isinf(expected.tolerance.atol):
        return False
    integer = expected.type.lstrip("u") in ("i8", "i16", "i32", "i64")
    return expected.type in _FLOATS or (integer and expected.tolerance.atol < 1)


def _needs_more(expected: Expected) -> bool:
    tolerance = expected.tolerance
    return not _by_iree(expected) or bool(tolerance.min_snr or tolerance.min_cosine)


def _buffer_type(expected: Expected) -> str:
    return buffer_type(Tensor("", expected.type, expected.golden.shape, ""))


def _check(each: InputSet, number: int, steps: Steps) -> Iterator[str]:
    wanted, count = steps.expected[number], steps.output_counts[number]
    run = ["call", "iree-run-module", *call_flags(steps.program, each, Path(), Path())]
    yield _command([*run, *_expectations(wanted, count), "--output_max_element_count=8"])
    further = list(filter(_needs_more, wanted))
    if not further and not each.carried and steps.repeat == 1:
        return
    written = [f"rerun{index}.bin" for index in range(count - len(each.carried))]
    written += [tensor.file for tensor in each.carried]
    write = _command([*run, *(f"--output=@{name}" for name in written)])
    yield write
    for expected in further:
        if not _by_iree(expected):
            kind = _buffer_type(expected).replace("ui", "[us]*i")
            listing = _command([*run, "--output_max_element_count=0"])
            result = f"grep -A1 -F 'result[{expected.position}]'"
            yield f"{listing} | {result} | grep -q {shlex.quote(f'^{kind}=')}"
        yield judge.command(written[expected.position], expected)
    if steps.repeat > 1:
        joined = f"cat {' '.join(written)}"
        yield f"{joined} >first.bin"
        yield f"for turn in $(seq 2 {steps.repeat}); do"
        yield f"  {write}\n  {joined} | cmp - first.bin\ndone"


def _expectations(wanted: Sequence[Expected], count: int) -> list[str]:
    """iree-run-module's own comparison is the row's rule for floats, and is exact for integers."""
    if not wanted:
        return []
    outputs = ["(ignored)"] * max(count, wanted[-1].position + 1)
    limits: dict[str, float] = {}
    for each in filter(_by_iree, wanted):
        outputs[each.position] = f"{_buffer_type(each)}=@{each.file}"
        if each.type in _FLOATS:
            # It takes one threshold for each type. Where outputs differ, `close` holds the others.
            name = f"--expected_{each.type}_threshold"
            limits[name] = max(limits.get(name, 0.0), each.tolerance.atol)
    limits["--expected_rtol"] = wanted[0].tolerance.rtol
    flags = [f"--expected_output={each}" for each in outputs]
    return [*flags, *(f"{name}={value!r}" for name, value in limits.items())]


def _command(words: Sequence[str]) -> str:
    return " ".join(
        ("\\\n    " if word.startswith("--") else "") + shlex.quote(word) for word in words
    )
