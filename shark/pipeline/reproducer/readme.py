"""A reproducer's README: a bug report for IREE's issue tracker, with where a compile fails."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.pipeline.context import Context
from shark.pipeline.reproducer.script import SCRIPT, Commands
from shark.schema.entry import InputSet
from shark.schema.failure import Failure
from shark.schema.result import CaseResult
from shark.system import machine, packages, process
from shark.text import code_block, escape_markdown, table
from shark.toolchain import runner
from shark.toolchain.compiler import TOOL, compile_command
from shark.toolchain.diagnostics import compile_failure, crash_signature, gist
from shark.toolchain.module import Module
from shark.toolchain.tools import Tools
from shark.verify.failures import failure_of, same_failure

README = "README.md"
_INLINE_LINES, _INLINE_BYTES = 60, 12_000
_TITLE_CHARACTERS = 200
_LISTING = re.compile(r"^(`{3,})mlir\n.*?\n\1$", re.DOTALL | re.MULTILINE)
DISPATCH, BEFORE_PASS = "dispatch.mlir", "before_pass.mlir"
_MOST_DISPATCHES = 40
_PASS_SECONDS = 60  # to find the pass, the compiler copies the whole program before each one


@dataclass(frozen=True)
class FailingPart:
    """Where a compile fails. Each is empty if it was not found."""

    dispatch_command: str = ""
    pass_name: str = ""  # as a pipeline has it, such as iree-convert-to-llvm
    pass_class: str = ""  # such as ConvertToLLVMPass. A crash does not tell it


def bug_report(
    folder: Path,
    result: CaseResult,
    diagnostic: str,
    commands: Commands,
    found: FailingPart,
    facts: Mapping[str, str],
) -> str:
    parts = [f"### {escape_markdown(_title(result, diagnostic, found))}"]
    if result.stage:
        parts.append(code_block(diagnostic, ""))
    parts += _listing(folder / commands.program.mlir)
    lines = commands.compile_commands
    if commands.steps:
        lines += commands.run_commands(commands.steps[-1])
    if commands.packages:
        lines.append([f"./{SCRIPT}", "--skip-compile"])  # which has the rest of the comparison
    parts += ["To reproduce:", code_block("\n".join(map(shlex.join, lines)), "sh")]
    if commands.steps and commands.steps[-1].drivers:
        parts.append(
            f"{commands.steps[-1].title}. iree-run-module makes one call, so `driver.mlir` is a "
            "second module, which makes them and returns their outputs."
        )
    if commands.architecture and commands.steps:
        parts.append(
            f"The runtime's tools must be those for {commands.architecture}. `RUNTIME=DIR` gives "
            f"their folder to `./{SCRIPT}`. On such a machine, `--skip-compile` needs no compiler."
        )
    if found.dispatch_command:
        parts += ["This dispatch fails by itself:", code_block(found.dispatch_command, "sh")]
    if found.pass_name:
        name = f"`{found.pass_name}`" + (f" (`{found.pass_class}`)" if found.pass_class else "")
        parts.append(f"The pass that fails is {name}. `{BEFORE_PASS}` is the IR just before it:")
        parts.append(code_block(f"iree-opt --run-reproducer {BEFORE_PASS}", "sh"))
        parts += _listing(folder / BEFORE_PASS)
    needs = "only IREE's tools on `PATH`"
    if commands.packages:
        needs = (
            "IREE's tools on `PATH`, and for an output that they cannot judge, "
            f"Python with `{commands.packages}`"
        )
    parts += [
        f"`./repro.sh` has every command. It needs {needs}. "
        "It exits with a status other than 0 while the fault remains.",
        table([["", ""], *([name, x] for name, x in facts.items() if x)], markdown=True),
    ]
    return "\n\n".join(parts) + "\n"


def without_model(report: str, withheld: Sequence[str]) -> str:
    """The report for an upload that leaves those files out. It quotes no program."""
    names = escape_markdown(", ".join(withheld))
    note = (
        "**This copy cannot be run.** The model and its data are uploaded only with "
        f"`--upload_models`. These files are on the machine that ran the case: {names}."
    )
    return f"{_LISTING.sub('(not uploaded)', report)}\n{note}\n"


def _title(result: CaseResult, diagnostic: str, found: FailingPart) -> str:
    """For a failure to compile, what IREE's developers would search for: the pass and the error."""
    if not result.stage:
        return f"{result.label} {'passes' if result.accuracy else 'compiles'}"
    if result.stage != "compile" or not (failure := result.failure):
        return f"{result.label} fails at {result.stage}"
    where = found.pass_class or found.pass_name or "iree-compile"
    assertion = next(filter(crash_signature, diagnostic.splitlines()), failure.diagnostic)
    what = {
        "error": f"fails: {gist(diagnostic)}",
        "signal": f"crashes: {gist(assertion)}",
        "timeout": "does not finish",
    }
    return f"[{result.device if result.device_kind else result.kind}] {where} {what[failure.kind]}"[
        :_TITLE_CHARACTERS
    ]


def versions_of(module: Module) -> dict[str, str]:
    """Of IREE, and of the packages that exported the program."""
    versions = {"iree-compile": module.tools.compiler_version()}
    if not module.binary.runner.plain:
        versions[runner.TOOL] = "that of the device"
    elif module.tools.find(runner.TOOL) == Tools().find(runner.TOOL):
        versions |= packages.versions(["iree-base-runtime"])
    else:
        versions[runner.TOOL] = "a build from --iree_dir"
    exporters = dict(module.entry.manifest.recipe.exporter)
    exporters.pop("shark", None)  # the revision of the suite's frontends, which is no version
    return versions | exporters | packages.versions(["shark-tank"])


def setting_of(result: CaseResult, module: Module, commands: Commands) -> dict[str, str]:
    """What ran, and on what."""
    device = module.device
    facts = {"case": result.label, "source": result.source}
    if result.revision not in result.source:
        facts["revision"] = result.revision
    if any(step.expected for step in commands.steps):
        facts["tolerance"] = result.rule
    facts["device"] = result.device_name or f"{result.device}, compiled only"
    facts["driver"] = device.driver
    if device.machine:
        facts["machine"] = device.machine
    elif device.kind == "cpu" or device.software:
        facts["CPU"] = "" if result.device_name == machine.cpu_name() else machine.cpu_name()
        facts["CPU features"] = " ".join(machine.cpu_features())
    return {**facts, "system": str(machine.describe()["system"])}


def describe_set(each: InputSet) -> str:
    """Empty for a typical one with no name."""
    return each.label if each.ring == "typical" else f"{each.label} (an {each.ring} input)"


def _listing(mlir: Path) -> list[str]:
    """Nothing for a long program, and for bytecode."""
    if mlir.stat().st_size > _INLINE_BYTES or (data := mlir.read_bytes()).startswith(b"ML\xefR"):
        return []
    text = data.decode(errors="replace").strip()
    short = len(text.splitlines()) <= _INLINE_LINES
    return [f"`{mlir.name}`:", code_block(text, "mlir")] if short else []


def find_failing_part(
    module: Module, flags: Sequence[str], error: StageError, folder: Path, context: Context
) -> FailingPart:
    """Writes DISPATCH and BEFORE_PASS in `folder`, which has the program and the flags' files."""
    if not (failure := failure_of(error, "compile", ())):
        return FailingPart()
    journal, tool = context.journal, module.tools.path(TOOL)
    log = ""

    def compile_here(mlir: Path | str, *options: str) -> Failure | None:
        nonlocal log
        try:
            ran = process.run(compile_command(tool, mlir, options, os.devnull), journal, cwd=folder)
        except StageError as stopped:
            return failure_of(stopped, "compile", ())
        log = ran.stderr
        return failure_of(compile_failure(ran), "compile", ()) if ran.status else None

    mlir, command = module.program.mlir, ""
    with context.cache.scratch() as dumps, journal.stage("compile"):
        dump = f"--iree-hal-dump-executable-sources-to={dumps}"
        compile_here(mlir, *flags, "--compile-to=executable-sources", dump)
        alone = [x for x in flags if not x.startswith(("--iree-input", "--iree-preprocessing"))]
        alone.append("--compile-mode=hal-executable")
        # A dispatch that the compiler named is the likeliest.
        sources = sorted(dumps.glob("*.mlir"), key=lambda path: path.name not in error.diagnostic)
        for source in sources[:_MOST_DISPATCHES]:
            if journal.time_left <= 0:
                break
            if (found := compile_here(source, *alone)) and same_failure(failure, found):
                mlir, flags = shutil.copyfile(source, folder / DISPATCH).name, alone
                command = shlex.join(compile_command(TOOL, mlir, flags, os.devnull))
                break
        if failure.kind != "timeout":
            journal.time_left = min(journal.timeout, _PASS_SECONDS)
            keep = f"--mlir-pass-pipeline-crash-reproducer={BEFORE_PASS}"
            local = ("--mlir-pass-pipeline-local-reproducer", "--mlir-disable-threading")
            compile_here(mlir, *flags, keep, *local)
    if not (folder / BEFORE_PASS).exists():
        return FailingPart(command)
    # The bindings do not give the pipeline that such a file ends with.
    text = (folder / BEFORE_PASS).read_text(encoding="utf-8", errors="replace")
    name = re.search(r'mlir_reproducer: \{\s*pipeline: "(?:[\w.]+\()*([\w-]+)', text)
    named_class = re.search(r"Pipeline failed while executing `([\w:]+)`", log)
    return FailingPart(command, name[1] if name else "", named_class[1] if named_class else "")
