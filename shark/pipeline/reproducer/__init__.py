"""A case's reproducer: a folder that shows its fault on any machine."""

import dataclasses
import shutil
from pathlib import Path

from shark.errors import SharkError
from shark.pipeline.context import Context
from shark.pipeline.outcome import Attempt
from shark.pipeline.reproducer.case_file import CASE_FILE
from shark.pipeline.reproducer.folder import write_reproducer
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system import quiet
from shark.system.commit import current_sha
from shark.text import redact


def with_reproducer(result: CaseResult, attempt: Attempt, context: Context) -> CaseResult:
    """Write and upload what the options ask for. A reproducer that is lost makes the case red."""
    settings = context.settings
    folder = settings.repro_dir / attempt.case.folder
    upload = settings.ci and result.outcome == "failed"
    try:
        if (folder / CASE_FILE).exists():  # an earlier run's, which must not pass for this one's
            shutil.rmtree(folder)
        if not (settings.save_repro or upload or (settings.save_fails and result.stage)):
            return result
        if not attempt.module:
            warning = "a case that does not reach the compiler has no reproducer"
            return _warned(result, warning) if result.red else result
        with quiet.working():
            write_reproducer(folder, result, attempt, attempt.module, context)
        result = dataclasses.replace(result, reproducer=str(folder))
        if not upload:
            return result
        if not settings.upload_url:
            warning = "reproducers are kept on this machine only: there is no --upload_url"
            return _warned(result, warning)
        return dataclasses.replace(result, reproducer=_upload(folder, settings))
    except (OSError, SharkError) as error:
        what = "uploaded" if result.reproducer else "written"
        message = f"{result.message}\nits reproducer could not be {what}: {redact(str(error))}"
        return dataclasses.replace(result, outcome="failed", message=message.strip())


def _warned(result: CaseResult, warning: str) -> CaseResult:
    return dataclasses.replace(result, warnings=(*result.warnings, warning))


def _upload(folder: Path, settings: Settings) -> str:
    from shark.store.remote import Remote

    sha = current_sha(settings)
    if not sha:
        raise SharkError("there is no commit to file it under: give --ci_sha")
    remote = Remote(settings.upload_url, writing=True)
    for path in folder.iterdir():
        remote.upload(path, f"{sha}/{folder.name}/{path.name}")
    return f"{remote.label}/{sha}/{folder.name}"
