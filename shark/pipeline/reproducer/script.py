"""repro.sh: a case's commands, for a machine that has IREE's tools and nothing else of ours."""

import shlex
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.pipeline.reproducer.steps import COMPARISON, Step, line, step_lines
from shark.schema.entry import Program
from shark.schema.tensors import in_numpy, type_of
from shark.system import machine
from shark.toolchain import compiler, runner
from shark.toolchain.module import Binary, Call, call_of

SCRIPT = "repro.sh"
TIMED_OUT = 124
_TRIPLE = "--iree-llvmcpu-target-triple="
_COPIED = ("errors.py", "text.py", "schema/*.py", "verify/compare.py")
_HEAD = """\
#!/bin/sh
# Exits with a status other than 0 for as long as the fault remains.
#   ./repro.sh                  compile, run and compare
#   ./repro.sh --skip-compile   use module.vmfb as it is, with no compiler
#   DEVICE=URI ./repro.sh       choose among several devices
#   RUNTIME=DIR ./repro.sh      take iree-run-module from that folder
set -eu
case "$*" in ""|--skip-compile) ;; *) sed -n 3,6p "$0" >&2; exit 2 ;; esac
cd "$(dirname "$0")"
cannot() { echo "nothing was checked: $1" >&2; exit 2; }"""
_COMPARE = """\
# For the outputs that iree-run-module cannot judge.
compare() {{
  for python in "${{PYTHON:-python3}}" {own}; do
    if "$python" -c 'import sys, {packages}; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$python" {comparison} "$@"
      return
    fi
  done
  echo "$1 was not checked: set PYTHON to a Python of 3.11 or later that has {packages}" >&2
  exit 2
}}"""
# Each defines `launch`, which starts one of the runtime's tools.
_DIRECTLY = 'launch() {{ tool=$1; shift; {prefix}"${{RUNTIME:+$RUNTIME/}}$tool" "$@"; }}'
_EMULATED = """\
# The module is for {architecture}, so on another machine an emulator runs the tools for that one.
if {is_native}; then
  {directly}
else
  [ -n "${{RUNTIME:-}}" ] || RUNTIME={runtime}
  [ -e "$RUNTIME/iree-run-module" ] || cannot "set RUNTIME to IREE's tools for {architecture}"
  command -v {emulator} >/dev/null || cannot {emulator}" is not installed"
  {emulated}
fi"""
_ON_A_BOARD = """\
{is_native} ||
  cannot "copy this folder to a machine of {architecture}, and run ./repro.sh --skip-compile there"
{directly}"""
_DEADLINE = """\
stop() {{ for child in $(pgrep -P "$1"); do stop "$child"; done; kill -KILL "$1" || :; }}
with_deadline() {{
  "$@" & job=$!
  (sleep {seconds:g} & trap 'kill $!; exit 1' TERM; wait; trap '' TERM; stop $job) >/dev/null 2>&1 &
  timer=$! status=0
  wait $job || status=$?
  kill $timer 2>/dev/null || :
  wait $timer || return $status
  echo "$1 was stopped after {seconds:g} s" >&2
  return {timed_out}
}}"""


@dataclass(frozen=True, kw_only=True)
class Commands:
    program: Program
    steps: Sequence[Step]  # none if it is only compiled. The last is the one that fails
    flags: Sequence[str]
    binary: Binary  # as it lies in the reproducer's folder
    timeout: float | None  # only for a case that timed out
    repeat: int
    benchmark: bool

    @property
    def compile_commands(self) -> list[list[str]]:
        """The model's, and then those of the drivers."""
        jobs = {compiler.MODULE: (self.program.mlir, self.flags)}
        for each in (each for step in self.steps for each in step.drivers):
            jobs[f"{each.name}.vmfb"] = (f"{each.name}.mlir", each.flags)
        return [compiler.compile_command(compiler.TOOL, *job, out) for out, job in jobs.items()]

    @property
    def packages(self) -> str:
        """Those of Python that the comparison may need. Empty if IREE's tools do all of it."""
        if not (judged := [each for step in self.steps for each in step.for_python]):
            return ""
        types = [x.type for x in judged] + [type_of(x.keys) for x in judged if x.keys is not None]
        return "numpy" if all(map(in_numpy, types)) else "numpy, ml_dtypes"

    @property
    def architecture(self) -> str:
        """Of the machine that the module is for, if that is not this one's."""
        triples = [flag.removeprefix(_TRIPLE) for flag in self.flags if flag.startswith(_TRIPLE)]
        found = machine.architecture(triples[-1].partition("-")[0]) if triples else ""
        return "" if found == machine.architecture() else found

    @property
    def prefix(self) -> Sequence[str]:
        """An emulator or a vendor's command, which is put before the runtime's tools."""
        return () if self.binary.runner.remote else self.binary.runner.prefix

    def run_commands(self, step: Step) -> list[list[str]]:
        """A step in as few plain commands as show most of its faults."""
        run = [*self.prefix, *self.binary.command(runner.TOOL, Call()), *step.flags]
        lines = [[*run, *flags] for flags in step.expectations()]
        if step.unchanged:
            lines.append([*run, *step.written])
            lines += [["cmp", file, step.files[position]] for position, file in step.unchanged]
        return lines or [run]


def write_script(folder: Path, commands: Commands) -> None:
    program, parts = commands.program, [_HEAD]
    limit = "with_deadline " if commands.timeout else ""
    if commands.timeout:  # macOS has no timeout(1)
        parts.append(_DEADLINE.format(seconds=commands.timeout, timed_out=TIMED_OUT))
    if packages := commands.packages:
        own = shlex.quote(sys.executable)
        parts.append(_COMPARE.format(comparison=COMPARISON, own=own, packages=packages))
        _write_comparison(folder / COMPARISON)
    mlir = shlex.quote(program.mlir)
    build = [f'[ -e {mlir} ] || cannot "the program is missing, and README.md says why"']
    build += [limit + line(each) for each in commands.compile_commands]
    parts.append("\n  ".join(["if [ $# = 0 ]; then", *build]) + "\nfi")
    if commands.steps:
        _, *words = commands.binary.command("", Call())
        device = commands.binary.device.uri
        chosen = shlex.quote(f"--device={device}")
        flags = line(words).replace(chosen, '--device="$DEVICE"', 1)
        parts.append(_launch(commands, limit))
        parts.append(f'[ -n "${{DEVICE:-}}" ] || DEVICE={shlex.quote(device)}')
        parts.append(f'call() {{\n  tool=$1; shift\n  launch "$tool" {flags} "$@"\n}}')
        written = sorted({name for step in commands.steps for name in step.files})
        parts.append(f"trap {shlex.quote(shlex.join(['rm', '-f', *written]))} EXIT")
        parts += ["\n".join(step_lines(step, commands.repeat)) for step in commands.steps]
    else:
        parts.append(f"test -s {compiler.MODULE}")
    if commands.benchmark:
        timed = call_of(program, program.timed_set, Path(), Path()).flags
        parts.append(line(["call", runner.BENCHMARK_TOOL, *timed]))
    (folder / SCRIPT).write_text("\n\n".join([*parts, "echo passed\n"]), encoding="utf-8")
    (folder / SCRIPT).chmod(0o755)


def _launch(commands: Commands, limit: str) -> str:
    """The lines that say how the runtime's tools are started."""
    architecture, prefix = commands.architecture, commands.prefix
    prefixed = _DIRECTLY.format(prefix=f"{limit}{shlex.join(prefix)} " if prefix else limit)
    if not architecture:
        return prefixed
    # macOS has another name for aarch64.
    is_native = f'[ "$(uname -m | sed s/arm64/aarch64/)" = {shlex.quote(architecture)} ]'
    words = {"architecture": architecture, "is_native": is_native}
    words["directly"] = _DIRECTLY.format(prefix=limit)
    if not prefix:
        return _ON_A_BOARD.format(**words)
    binary = commands.binary
    runtime = shlex.quote(str(binary.runner.path(binary.tools, runner.TOOL).parent))
    return _EMULATED.format(
        **words, runtime=runtime, emulator=shlex.quote(prefix[0]), emulated=prefixed
    )


def _write_comparison(path: Path) -> None:
    """The suite's own comparison, as an archive that Python runs."""
    package = Path(__file__).parents[2]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.write(Path(__file__).with_name("check.py"), "__main__.py")
        for name in ("shark/__init__.py", "shark/verify/__init__.py"):
            archive.writestr(name, "")
        for file in (file for pattern in _COPIED for file in package.glob(pattern)):
            archive.write(file, f"shark/{file.relative_to(package)}")
