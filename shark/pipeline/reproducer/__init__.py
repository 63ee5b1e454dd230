"""A case's reproducer: a folder that shows its fault on any machine."""

import dataclasses
import shlex
import shutil
import uuid
from pathlib import Path

from shark.bench import quiet
from shark.errors import SharkError
from shark.pipeline.reproducer import script as repro_script
from shark.pipeline.reproducer.readme import bug_report
from shark.pipeline.trial import Trial
from shark.schema import tensors
from shark.schema.entry import InputSet, Program
from shark.schema.result import FORMAT, CaseResult
from shark.system import machine, packages
from shark.system.commit import current_sha
from shark.system.files import encode
from shark.toolchain import compiler
from shark.toolchain.flags import named_file
from shark.toolchain.isolation import failing_dispatch
from shark.toolchain.runner import Invocation
from shark.urls import redact
from shark.verify import compare

_RECORD = "case.json"


def with_reproducer(trial: Trial, result: CaseResult) -> CaseResult:
    """Write and upload what the options ask for. A reproducer that is lost makes the case red."""
    settings, folder = trial.settings, trial.settings.repro_dir / trial.case.folder
    uploaded = settings.ci and result.outcome == "failed"
    wanted = settings.save_repro or uploaded or (settings.save_fails and result.stage)
    notes = []
    try:
        if (folder / _RECORD).exists():  # an earlier run's, which must not pass for this one's
            shutil.rmtree(folder)
        if not wanted:
            return result
        if not trial.call:
            notes = ["a case that does not reach the compiler has no reproducer"] * result.red
            return dataclasses.replace(result, warnings=(*result.warnings, *notes))
        with quiet.working():
            _write(trial, trial.call, result, folder)
        result = dataclasses.replace(result, reproducer=str(folder))
        if uploaded and settings.upload_url:
            return dataclasses.replace(result, reproducer=_upload(trial, folder))
        notes = ["reproducers are kept on this machine only: there is no --upload_url"] * uploaded
    except (OSError, SharkError) as error:
        what = "uploaded" if result.reproducer else "written"
        message = f"{result.message}\nits reproducer could not be {what}: {redact(str(error))}"
        return dataclasses.replace(result, outcome="failed", message=message.strip())
    return dataclasses.replace(result, warnings=(*result.warnings, *notes))


def _write(trial: Trial, call: Invocation, result: CaseResult, folder: Path) -> None:
    partial = folder.with_name(f".{uuid.uuid4().hex}.partial")
    partial.mkdir(parents=True)
    try:
        _fill(trial, call, result, partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _fill(trial: Trial, call: Invocation, result: CaseResult, folder: Path) -> None:
    program, ignored = _as_compared(trial, call.program, folder)
    for name in program.files:
        if not (folder / name).exists():
            shutil.copyfile(call.folder / name, folder / name)
    for name in (compiler.MODULE, compiler.LOG):
        if (built := call.module.with_name(name)).exists():
            shutil.copyfile(built, folder / name)
    for number, outputs in enumerate(trial.outputs):
        for index, array in enumerate(outputs):
            tensors.save(folder, f"actual{number}_{index}.bin", "", array)
    flags = [_carry_file(flag, folder) for flag in trial.options]
    steps = repro_script.Steps(
        program=program,
        flags=flags,
        run_flags=call.flags,
        driver=call.device.uri.partition("://")[0],
        tolerance=trial.case.row.tolerance,
        ignored_outputs=ignored,
        timeout=trial.journal.timeout if result.cause == "timeout" else None,
        repeat=trial.settings.repeat,
        run=result.stage != "compile",
        benchmark=result.stage == "benchmark",
    )
    (folder / "repro.sh").write_text(repro_script.script(steps), encoding="utf-8")
    (folder / "repro.sh").chmod(0o755)
    versions = {"iree-compile": result.compiler, **packages.versions(["iree-base-runtime"])}
    versions |= trial.entry.manifest.recipe.exporter
    record = {
        "format": FORMAT,
        "result": result,
        "versions": versions,
        "machine": machine.describe(),
    }
    (folder / _RECORD).write_bytes(encode({**record, "program": program}))
    (folder / "case.log").write_text("\n".join([*result.commands, "", result.message, ""]), "utf-8")
    alone = ""
    if result.stage == "compile":
        with trial.modules.cache.scratch() as scratch, trial.journal.stage("compile"):
            argv = [str(call.tools.path("iree-compile")), program.mlir, *flags]
            alone = failing_dispatch(argv, result, folder, scratch, trial.journal)
    command = shlex.join(["iree-compile", program.mlir, *flags, "-o", compiler.MODULE])
    text = bug_report(result, versions, command, alone)
    (folder / "README.md").write_text(text, encoding="utf-8")


def _as_compared(trial: Trial, program: Program, folder: Path) -> tuple[Program, int]:
    """The program with just the goldens that the row judges, and how many outputs have none."""
    count, sets = trial.case.row.judged_outputs, []
    outputs = trial.outputs[0] if trial.outputs else []
    for each, wanted in zip(program.sets, trial.wanted, strict=True):
        goldens = each.goldens[:count]
        if (
            trial.entry.manifest.plain
            and (whole := compare.restack(outputs[:count], wanted)) is not wanted
        ):
            goldens = (tensors.save(folder, "golden.bin", *whole[0]),)
        sets.append(InputSet(each.inputs, goldens))
    ignored = (len(outputs) or len(program.sets[0].goldens)) - 1 if count else 0
    return dataclasses.replace(program, sets=tuple(sets)), ignored


def _carry_file(flag: str, folder: Path) -> str:
    """A flag that names a file, such as a tuning spec, takes a copy of it along."""
    if not (path := named_file(flag)):
        return flag
    before, _, after = flag.rpartition(path)
    return before + shutil.copyfile(path, folder / f"flag_{Path(path).name}").name + after


def _upload(trial: Trial, folder: Path) -> str:
    from shark.store.remote import Remote

    if not (sha := current_sha(trial.settings)):
        raise SharkError("there is no commit to file it under: give --ci_sha")
    remote = Remote(trial.settings.upload_url, writing=True)
    for path in folder.iterdir():
        remote.upload(path, f"{sha}/{folder.name}/{path.name}")
    return f"{remote.label}/{sha}/{folder.name}"
