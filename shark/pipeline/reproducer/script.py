"""repro.sh: a case's commands, for a machine that has IREE's tools and nothing else of ours."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.schema.entry import InputSet, Program, Tensor
from shark.schema.inputs import element_bytes
from shark.schema.row import Tolerance
from shark.toolchain import compiler
from shark.toolchain.module import buffer_type, call_flags, weight_flags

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
# iree-run-module's own comparison is the row's rule for floats, and is exact for integers.
_CLOSE = """
# close TYPE ACTUAL GOLDEN RTOL ATOL MIN_SNR: for what iree-run-module cannot judge by itself.
close() {
  for side in "$2" "$3"; do
    od -An -v -t"$1" "$side" | tr -s ' ' '\\n' | sed '/^$/d' >"$side.txt"
  done
  paste "$2.txt" "$3.txt" | LC_ALL=C awk -v file="$2" -v rtol="$4" -v atol="$5" -v snr="$6" '
    $1 "" != $2 "" { d = $1 - $2; noise += d * d
      if (NF < 2 || $0 ~ /n/ || d * d > (atol + rtol * sqrt($2 * $2)) ^ 2) wrong++ }
    $2 !~ /n/ { signal += $2 * $2 }
    END { low = snr && noise && 10 * log(signal / noise) / log(10) < snr
      print file ": " wrong + 0 " values outside the tolerance" (low ? "; SNR too low" : "")
      exit wrong || low }'
}
"""


@dataclass(frozen=True)
class Steps:
    program: Program
    flags: Sequence[str]
    run_flags: Sequence[str]
    driver: str
    tolerance: Tolerance
    ignored_outputs: int  # those after the ones that have goldens
    timeout: float | None  # only for a case that timed out
    repeat: int
    run: bool
    benchmark: bool

    @property
    def compile_command(self) -> list[str]:
        return compiler.compile_command(
            compiler.TOOL, self.program.mlir, self.flags, compiler.MODULE
        )


def script(steps: Steps) -> str:
    program, limit = steps.program, f"timeout {steps.timeout:g} " if steps.timeout else ""
    build = _command(steps.compile_command)
    body = ["", "if [ $# = 0 ]; then", f"  {limit}{build}", "fi"]
    if steps.run:
        common = [f"--module={compiler.MODULE}", *weight_flags(program, Path()), *steps.run_flags]
        device = f'--device="${{DEVICE:-{steps.driver}}}"'
        body += [
            "",
            "call() {",
            "  tool=$1; shift",
            f'  {limit}"$tool" {device} {_command(common)} "$@"',
            "}",
        ]
        for number, each in enumerate(program.sets):
            body += ["", f"# Input set {number}", *_check(each, steps)]
    else:
        body += ["test -s module.vmfb"]
    if steps.benchmark:
        body += [
            "",
            _command(
                ["call", "iree-benchmark-module", *call_flags(program, program.sets[0], Path())]
            ),
        ]
    text = "\n".join([*body, "", "echo passed", ""])
    goldens = [golden for each in program.sets for golden in each.goldens]
    if steps.run and any(_needs_more(golden, steps.tolerance) for golden in goldens):
        return _HEAD + _CLOSE + text
    return _HEAD + text


def _by_iree(golden: Tensor, tolerance: Tolerance) -> bool:
    """Whether iree-run-module can hold an output to the row's rtol and atol."""
    integer = golden.type.lstrip("u") in ("i8", "i16", "i32", "i64")
    return golden.type in _FLOATS or (integer and tolerance.atol < 1)


def _needs_more(golden: Tensor, tolerance: Tolerance) -> bool:
    return not _by_iree(golden, tolerance) or bool(tolerance.min_snr)


def _check(each: InputSet, steps: Steps) -> Iterator[str]:
    tolerance, run = (
        steps.tolerance,
        ["call", "iree-run-module", *call_flags(steps.program, each, Path())],
    )
    expected = [
        f"{buffer_type(x)}=@{x.file}" if _by_iree(x, tolerance) else "(ignored)"
        for x in each.goldens
    ]
    expected += ["(ignored)"] * steps.ignored_outputs
    limits = [
        f"--expected_{x.type}_threshold={tolerance.atol!r}"
        for x in each.goldens
        if x.type in _FLOATS
    ]
    limits = [*dict.fromkeys(limits), f"--expected_rtol={tolerance.rtol!r}"]
    yield _command(
        [
            *run,
            *(f"--expected_output={x}" for x in expected),
            *limits,
            "--output_max_element_count=8",
        ]
    )
    further = {n: x for n, x in enumerate(each.goldens) if _needs_more(x, tolerance)}
    if not further and steps.repeat == 1:
        return
    written = [f"rerun{index}.bin" for index in range(len(expected))]
    write = _command([*run, *(f"--output=@{name}" for name in written)])
    yield write
    for index, golden in further.items():
        if not _by_iree(golden, tolerance):
            kind = buffer_type(golden).replace("ui", "[us]*i")
            listing = _command([*run, "--output_max_element_count=0"])
            yield f"{listing} | grep -A1 -F 'result[{index}]' | grep -q {shlex.quote(f'^{kind}=')}"
        yield _close(written[index], golden, tolerance)
    if steps.repeat > 1:
        joined = f"cat {' '.join(written)}"
        yield f"{joined} >first.bin"
        yield f"for turn in $(seq 2 {steps.repeat}); do"
        yield f"  {write}\n  {joined} | cmp - first.bin\ndone"


def _close(actual: str, golden: Tensor, tolerance: Tolerance) -> str:
    size, snr = element_bytes(golden.type), tolerance.min_snr or 0
    if golden.type.startswith(("i", "u")):
        atol = 0 if golden.type == "i1" else math.floor(tolerance.atol)
        kind = f"{'u' if golden.type[0] == 'u' else 'd'}{size}"
        return f"close {kind} {actual} {golden.file} 0 {atol} {snr!r}"
    if golden.type in ("f32", "f64", "cf32", "cf64"):
        kind = f"f{size // 2 if golden.type[0] == 'c' else size}"
        return f"close {kind} {actual} {golden.file} {tolerance.rtol!r} {tolerance.atol!r} {snr!r}"
    if golden.type in _FLOATS:
        return f"echo 'min_snr is not checked for {golden.type}, which od cannot read'"
    return f"cmp {actual} {golden.file}  # od cannot read {golden.type}, so it must be exact"


def _command(words: Sequence[str]) -> str:
    return " ".join(
        ("\\\n    " if word.startswith("--") else "") + shlex.quote(word) for word in words
    )
