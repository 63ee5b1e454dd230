"""A case's reproducer: a folder that shows its fault on any machine. Its case.json is format 1."""

import contextlib
import dataclasses
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shark.errors import SharkError, StageError
from shark.pipeline.context import Context
from shark.pipeline.outcome import Attempt
from shark.pipeline.reproducer.readme import (
    DISPATCH,
    README,
    FailingPart,
    bug_report,
    describe_set,
    find_failing_part,
    setting_of,
    versions_of,
    without_model,
)
from shark.pipeline.reproducer.script import SCRIPT, Commands, write_script
from shark.pipeline.reproducer.selection import Selection, select, write_steps
from shark.schema import tensors
from shark.schema.entry import Program
from shark.schema.result import FORMAT, CaseResult
from shark.system import machine, machine_lock
from shark.system.commit import current_sha
from shark.system.files import FormatError, decode, encode
from shark.system.log import log
from shark.system.outputs import OutputFolder
from shark.text import redact
from shark.toolchain import compiler
from shark.toolchain.flags import named_file
from shark.toolchain.module import Module

CASE_FILE, CASE_LOG = "case.json", "case.log"
FLAG_FILE = "flag_"  # leads the name of a file that a flag names


@dataclass(frozen=True, kw_only=True)
class Judging:
    """What decided the case's verdict, besides its program and the result's `rtol`."""

    atol: str  # as in its cell: a number, inf or auto
    min_snr: float | None
    min_cosine: float | None
    first_output_only: bool
    plain: bool  # the goldens may be the parts of one output
    timeout: float
    has_tolerance: bool = True  # otherwise the framework's own rounding is allowed for
    quantised: bool = False


@dataclass(frozen=True, kw_only=True)
class CaseFile:
    format: int
    result: CaseResult
    versions: dict[str, str]
    machine: dict[str, str | int]
    program: Program
    judging: Judging | None = None  # early reproducers lack it


def read_case_file(folder: Path) -> CaseFile:
    path = folder / CASE_FILE
    return decode(path.read_bytes(), CaseFile, FORMAT, str(path))


def reproducer_folder(folder: Path) -> OutputFolder:
    return OutputFolder(folder, "reproducer", lambda: recorded_files(folder))


def move_reproducer(staged: Path, folder: Path) -> None:
    """In place of an earlier one. Other files in the folder stay."""
    output = reproducer_folder(folder)
    output.replace_with(staged)
    output.claim(compiler.MODULE)  # which the script writes, once the program compiles


def remove_reproducer(folder: Path) -> None:
    """And the folder, unless it has other files."""
    reproducer_folder(folder).clear()
    with contextlib.suppress(OSError):
        folder.rmdir()


def recorded_files(folder: Path) -> list[str]:
    """The suite's files in a reproducer that has no ledger, going by its case.json."""
    try:
        record = read_case_file(folder)
    except (OSError, FormatError):
        return []
    program, logs = record.program, [CASE_LOG, compiler.LOG, f"{record.result.stage}.log"]
    names = [CASE_FILE, README, SCRIPT, DISPATCH, compiler.MODULE, *logs, *program.files]
    if len(program.sets) == 1 and (not record.judging or record.judging.plain):
        names.append("golden.bin")
    for number, each in enumerate(program.sets):
        names += [f"actual{number}_{index}.bin" for index in range(each.output_count)]
    for path in folder.glob(f"{FLAG_FILE}*"):
        if any(path.name.removeprefix(FLAG_FILE) in flag for flag in record.result.flags):
            names.append(path.name)
    return names


def write_reproducer(
    folder: Path, result: CaseResult, attempt: Attempt, context: Context, facts: Mapping[str, str]
) -> None:
    """`folder` is an empty one of the suite's own. `facts` are further lines for the bug report."""
    row, module = attempt.case.row, attempt.module
    assert module
    selection = select(result, attempt, context)
    program, error = selection.program, attempt.error
    if failing := selection.failing:  # of several failures, the report is about this one
        error, failure = failing.error, failing.failure(module.program)
        result = dataclasses.replace(result, stage=error.stage, cause=error.cause, failure=failure)
        facts = {"input": describe_set(program.sets[-1]), **facts}
    _copy_files(folder, module, selection)
    binary = dataclasses.replace(
        module.binary,
        path=Path(compiler.MODULE),
        device=dataclasses.replace(module.device, uri=module.device.uri.partition("://")[0]),
        archives=tuple((scope, Path(file)) for scope, file in program.archives),
    )
    is_run = result.stage != "compile"
    commands = Commands(
        program=program,
        steps=write_steps(folder, selection, attempt, context) if is_run else (),
        flags=[carry_file(flag, folder) for flag in module.compile_flags],
        binary=binary,
        timeout=context.journal.timeout if result.cause == "timeout" else None,
        repeat=context.settings.repeat,
        benchmark=result.stage == "benchmark",
    )
    write_script(folder, commands)
    judging = Judging(
        atol=str(row.atol),
        min_snr=row.min_snr,
        min_cosine=row.min_cosine,
        first_output_only=row.first_output_only,
        plain=module.entry.manifest.plain,
        timeout=context.journal.timeout,
        has_tolerance=row.has_tolerance,
        quantised=module.entry.manifest.quantised,
    )
    record = CaseFile(
        format=FORMAT,
        result=result,
        versions=versions_of(module),
        machine=machine.describe(),
        program=program,
        judging=judging,
    )
    (folder / CASE_FILE).write_bytes(encode(record))
    (folder / CASE_LOG).write_text("\n".join([*result.commands, "", result.message, ""]), "utf-8")
    diagnostic, found = result.message, FailingPart()
    if isinstance(error, StageError):
        diagnostic = redact(error.diagnostic)
        if error.log and not (folder / f"{result.stage}.log").exists():
            (folder / f"{result.stage}.log").write_text(redact(error.log), encoding="utf-8")
        if result.stage == "compile":
            found = find_failing_part(module, commands.flags, error, folder, context)
    facts = {**setting_of(result, module, commands), **record.versions, **facts}
    report = bug_report(folder, result, diagnostic, commands, found, facts)
    (folder / README).write_text(report, encoding="utf-8")


def _copy_files(folder: Path, module: Module, selection: Selection) -> None:
    """What was compiled, run and compared."""
    for name in selection.program.files:
        shutil.copyfile(module.entry.path / name, folder / name)
    for name in (compiler.MODULE, compiler.LOG):
        if module.path.with_name(name).exists():
            shutil.copyfile(module.path.with_name(name), folder / name)
    for number, arrays in selection.outputs.items():
        each = module.program.sets[number]
        for index, array in enumerate(arrays[: each.output_count - len(each.carried)]):
            tensors.save(folder, f"actual{number}_{index}.bin", "", array)


def carry_file(flag: str, folder: Path) -> str:
    """A flag that names a file, such as a tuning spec, takes a copy of it along."""
    path = named_file(flag)
    if not path:
        return flag
    before, _, after = flag.rpartition(path)
    return before + shutil.copyfile(path, folder / f"{FLAG_FILE}{Path(path).name}").name + after


# Any other file may hold weights or inputs: MLIR has constants, and a tool's log quotes it.
_WITHOUT_MODEL = (README, SCRIPT, CASE_FILE, CASE_LOG)


def with_reproducer(result: CaseResult, attempt: Attempt, context: Context) -> CaseResult:
    """Write and upload what the options ask for. A reproducer that is lost makes the case red."""
    settings = context.settings
    folder = settings.repro_dir / attempt.case.folder
    upload = settings.ci and result.outcome == "failed"
    try:
        remove_reproducer(folder)  # an earlier run's must not pass for this one's
        if not (settings.save_repro or upload or (settings.save_fails and result.stage)):
            return result
        if not attempt.module:
            if result.red:
                log.warning("a case that does not reach the compiler has no reproducer")
            return result
        with machine_lock.shared(), context.cache.scratch() as staged:
            write_reproducer(staged, result, attempt, context, {})
            move_reproducer(staged, folder)
        result = dataclasses.replace(result, reproducer=str(folder))
        if upload and settings.upload_url:
            return dataclasses.replace(result, reproducer=_upload(folder, context))
        if upload:
            log.warning("reproducers are kept on this machine only: there is no --upload_url")
        return result
    except (OSError, SharkError) as error:
        what = "uploaded" if result.reproducer else "written"
        message = f"{result.message}\nits reproducer could not be {what}: {redact(str(error))}"
        return dataclasses.replace(result, outcome="failed", message=message.strip())


def files_to_upload(folder: Path, with_model: bool, scratch: Path) -> dict[str, Path]:
    """By name, the suite's files in a reproducer that may leave this machine.

    Without the model, the report is a copy in `scratch` that says what is missing.
    """
    own = sorted(name for name in reproducer_folder(folder).own() if (folder / name).is_file())
    if with_model:
        return {name: folder / name for name in own}
    withheld = [name for name in own if name not in _WITHOUT_MODEL]
    report = without_model((folder / README).read_text(encoding="utf-8"), withheld)
    (scratch / README).write_text(report, encoding="utf-8")
    return {name: (scratch if name == README else folder) / name for name in _WITHOUT_MODEL}


def _upload(folder: Path, context: Context) -> str:
    from shark.store.lock import require_writable
    from shark.store.remote import Remote

    settings = context.settings
    if not (sha := current_sha(settings)):
        raise SharkError("there is no commit to file it under: give --ci_sha")
    remote = Remote(settings.upload_url, writing=True, single_writer=settings.single_writer)
    require_writable(remote)
    with context.cache.scratch() as scratch:
        for name, path in files_to_upload(folder, settings.upload_models, scratch).items():
            remote.upload(path, f"{sha}/{folder.name}/{name}")
    return f"{remote.label}/{sha}/{folder.name}"
