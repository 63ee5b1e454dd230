"""The files of a reproducer."""

import dataclasses
import shlex
import shutil
import uuid
from pathlib import Path

from shark.errors import StageError
from shark.pipeline.context import Context
from shark.pipeline.outcome import Attempt
from shark.pipeline.reproducer.readme import bug_report
from shark.pipeline.reproducer.script import Steps, script
from shark.schema import tensors
from shark.schema.entry import Program
from shark.schema.result import FORMAT, CaseResult
from shark.system import machine, packages
from shark.system.files import encode
from shark.text import redact
from shark.toolchain import compiler
from shark.toolchain.flags import named_file
from shark.toolchain.isolation import failing_dispatch
from shark.toolchain.module import Module
from shark.verify import goldens
from shark.verify.compare import restack

CASE_FILE = "case.json"


def write_reproducer(
    folder: Path, result: CaseResult, attempt: Attempt, module: Module, context: Context
) -> None:
    """The folder appears whole or not at all."""
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    partial.mkdir(parents=True)
    try:
        program = _copy_program(partial, attempt, module)
        flags = [_carry_file(flag, partial) for flag in module.compile_flags]
        steps = Steps(
            program=program,
            flags=flags,
            run_flags=module.run_flags,
            driver=module.device.uri.partition("://")[0],
            tolerance=attempt.case.row.tolerance,
            ignored_outputs=_ignored_outputs(attempt, module),
            timeout=context.journal.timeout if result.cause == "timeout" else None,
            repeat=context.settings.repeat,
            run=result.stage != "compile",
            benchmark=result.stage == "benchmark",
        )
        (partial / "repro.sh").write_text(script(steps), encoding="utf-8")
        (partial / "repro.sh").chmod(0o755)
        _describe(partial, result, attempt, module, steps, context)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _copy_program(folder: Path, attempt: Attempt, module: Module) -> Program:
    """Copy what was compiled, run and compared. The program has just the goldens that count."""
    row, entry = attempt.case.row, module.entry
    outputs = attempt.outputs.sets if attempt.outputs else []
    count, sets = row.judged_outputs, []
    for each in module.program.sets:
        compared = each.goldens[:count]
        if entry.manifest.plain and outputs:
            stored = goldens.load(entry, each, row)
            stacked = restack(outputs[0][:count], stored)
            if stacked is not stored:
                compared = (tensors.save(folder, "golden.bin", *stacked[0]),)
        sets.append(dataclasses.replace(each, goldens=compared))
    program = dataclasses.replace(module.program, sets=tuple(sets))
    for name in program.files:
        if not (folder / name).exists():
            shutil.copyfile(entry.path / name, folder / name)
    for name in (compiler.MODULE, compiler.LOG):
        if module.path.with_name(name).exists():
            shutil.copyfile(module.path.with_name(name), folder / name)
    for number, arrays in enumerate(outputs):
        for index, array in enumerate(arrays):
            tensors.save(folder, f"actual{number}_{index}.bin", "", array)
    return program


def _ignored_outputs(attempt: Attempt, module: Module) -> int:
    if not attempt.case.row.first_output_only:
        return 0
    outputs = attempt.outputs.sets[0] if attempt.outputs else module.program.sets[0].goldens
    return len(outputs) - 1


def _carry_file(flag: str, folder: Path) -> str:
    """A flag that names a file, such as a tuning spec, takes a copy of it along."""
    path = named_file(flag)
    if not path:
        return flag
    before, _, after = flag.rpartition(path)
    return before + shutil.copyfile(path, folder / f"flag_{Path(path).name}").name + after


def _describe(
    folder: Path,
    result: CaseResult,
    attempt: Attempt,
    module: Module,
    steps: Steps,
    context: Context,
) -> None:
    """Write the record of the case, its log, and the bug report."""
    versions = {
        "iree-compile": result.compiler,
        **packages.versions(["iree-base-runtime"]),
        **module.entry.manifest.recipe.exporter,
    }
    record = {
        "format": FORMAT,
        "result": result,
        "versions": versions,
        "machine": machine.describe(),
        "program": steps.program,
    }
    (folder / CASE_FILE).write_bytes(encode(record))
    (folder / "case.log").write_text("\n".join([*result.commands, "", result.message, ""]), "utf-8")
    error = attempt.error if isinstance(attempt.error, StageError) else None
    if error and error.log and not (folder / f"{result.stage}.log").exists():
        (folder / f"{result.stage}.log").write_text(redact(error.log), encoding="utf-8")
    alone = ""
    if error and result.stage == "compile":
        with context.cache.scratch() as scratch, context.journal.stage("compile"):
            alone = failing_dispatch(module, steps.flags, error, folder, scratch, context.journal)
    diagnostic = redact(error.diagnostic) if error else result.message
    text = bug_report(result, diagnostic, versions, shlex.join(steps.compile_command), alone)
    (folder / "README.md").write_text(text, encoding="utf-8")
