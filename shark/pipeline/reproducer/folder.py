"""The files of a reproducer."""

import dataclasses
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from shark.errors import StageError
from shark.pipeline.context import Context
from shark.pipeline.outcome import Attempt
from shark.pipeline.reproducer.case_file import CARRIED, CASE_FILE, CaseFile, Judging
from shark.pipeline.reproducer.readme import bug_report, setting_of, versions_of
from shark.pipeline.reproducer.script import Steps, script
from shark.schema import tensors
from shark.schema.result import FORMAT, CaseResult
from shark.system import machine
from shark.system.files import encode
from shark.text import redact
from shark.toolchain import compiler
from shark.toolchain.flags import named_file
from shark.toolchain.isolation import failing_dispatch
from shark.toolchain.module import Module
from shark.verify import goldens
from shark.verify.compare import Expected, restack


def write_reproducer(
    folder: Path,
    result: CaseResult,
    attempt: Attempt,
    module: Module,
    context: Context,
    facts: Mapping[str, str] | None = None,
) -> None:
    """The folder appears whole or not at all. `facts` are further lines for the bug report."""
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    partial.mkdir(parents=True)
    try:
        expected = _copy_program(partial, attempt, module)
        flags = [_carry_file(flag, partial) for flag in module.compile_flags]
        steps = Steps(
            program=module.program,
            expected=expected,
            flags=flags,
            run_flags=module.run_flags,
            driver=module.device.uri.partition("://")[0],
            output_counts=_output_counts(attempt, module, expected),
            timeout=context.journal.timeout if result.cause == "timeout" else None,
            repeat=context.settings.repeat,
            run=result.stage != "compile",
            benchmark=result.stage == "benchmark",
        )
        (partial / "repro.sh").write_text(script(steps), encoding="utf-8")
        (partial / "repro.sh").chmod(0o755)
        _describe(partial, result, attempt, module, steps, context, facts or {})
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _copy_program(folder: Path, attempt: Attempt, module: Module) -> list[list[Expected]]:
    """Copy what was compiled, run and compared. Returns what each set's outputs are held to."""
    row, entry, program = attempt.case.row, module.entry, module.program
    outputs = attempt.outputs.sets if attempt.outputs else []
    expected = []
    for each in program.sets:
        wanted = goldens.load(entry, program, each, row)
        if entry.manifest.plain and outputs:
            wanted = restack(outputs[0][: row.judged_outputs], wanted)
        if wanted and not wanted[0].file:
            file = tensors.save(folder, "golden.bin", "", wanted[0].golden).file
            wanted = [dataclasses.replace(wanted[0], file=file)]
        expected.append(wanted[: row.judged_outputs])
    for name in program.files:
        shutil.copyfile(entry.path / name, folder / name)
    for name in (compiler.MODULE, compiler.LOG):
        if module.path.with_name(name).exists():
            shutil.copyfile(module.path.with_name(name), folder / name)
    for number, (each, arrays) in enumerate(zip(program.sets, outputs, strict=False)):
        for index, array in enumerate(arrays[: len(arrays) - len(each.carried)]):
            tensors.save(folder, f"actual{number}_{index}.bin", "", array)
    return expected


def _output_counts(attempt: Attempt, module: Module, expected: list[list[Expected]]) -> list[int]:
    """How many outputs each call should give, with those that the row does not compare."""
    if attempt.case.row.first_output_only and attempt.outputs:
        return [len(arrays) for arrays in attempt.outputs.sets]
    if module.entry.manifest.plain and not attempt.case.row.first_output_only:
        return [len(wanted) for wanted in expected]
    return [each.output_count for each in module.program.sets]


def _carry_file(flag: str, folder: Path) -> str:
    """A flag that names a file, such as a tuning spec, takes a copy of it along."""
    path = named_file(flag)
    if not path:
        return flag
    before, _, after = flag.rpartition(path)
    return before + shutil.copyfile(path, folder / f"{CARRIED}{Path(path).name}").name + after


def _describe(
    folder: Path,
    result: CaseResult,
    attempt: Attempt,
    module: Module,
    steps: Steps,
    context: Context,
    facts: Mapping[str, str],
) -> None:
    """Write the record of the case, its log, and the bug report."""
    row, versions = attempt.case.row, versions_of(module)
    judging = Judging(
        str(row.atol),
        row.min_snr,
        row.min_cosine,
        row.first_output_only,
        module.entry.manifest.plain,
        context.journal.timeout,
    )
    record = CaseFile(FORMAT, result, versions, machine.describe(), steps.program, judging)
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
    facts = {**setting_of(result, module, steps), **versions, **facts}
    text = bug_report(result, diagnostic, steps, folder / steps.program.mlir, alone, facts)
    (folder / "README.md").write_text(text, encoding="utf-8")
