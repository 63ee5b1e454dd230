"""shark check"""

import argparse
import functools
import itertools
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.report import terminal
from shark.runs import record
from shark.runs.across import with_other_devices
from shark.runs.recorder import Recorder
from shark.schema.case import cases_of
from shark.store.releases import tools_of
from shark.system.files import key_of
from shark.toolchain.builds import builds_of

_LIST_ONLY = ("update_xfails", "shard", "shard_times")


def declare(commands: Any) -> None:
    names = [name for name in options.names() if name not in _LIST_ONLY]
    shared.declare_model(parser := shared.command(commands, "check", check, names))
    text = "import the model again, even if it is cached"
    parser.add_argument("--force", action="store_true", help=text)


def check(arguments: argparse.Namespace) -> int:
    """Check one model against its framework, with no list.

    The default device is cpu.
    """
    from shark.pipeline import run_case
    from shark.pipeline.ahead import Ahead, jobs_for

    # SHARK_UPLOAD_URL is for runs of a list: one model's check must not become a night's base.
    settings = options.from_options(
        arguments,
        device=arguments.shark_device or ("cpu",),
        upload_url=arguments.shark_upload_url or "",
        force=arguments.force,
        results_dir=arguments.shark_results_dir or Path("shark_check"),
    )
    row = shared.row_of(arguments, settings)
    notes = [*settings.notices(), *tools_of(settings.iree_dir, settings).notices()]
    cases = cases_of([row], builds_of(settings))
    with ExitStack() as held:
        recorder = Recorder(settings, [case.id for case in cases], key_of(row.source), held)
        run = functools.partial(run_case, settings=settings, results=settings.results_dir)
        ahead = held.enter_context(Ahead(run, cases, jobs_for(settings)))
        for _, of_one_shape in itertools.groupby(cases, lambda case: case.shape):
            done = len(recorder.results)
            for case in of_one_shape:
                recorder.add(case, ahead.result(case))
            for result in with_other_devices(recorder.results[done:]):
                if result.red:
                    print(terminal.failure(result))
                elif result.outcome == "passed":
                    print(terminal.success(result))
        recorder.close(True, record.nothing_checked(recorder.results))
    notes += recorder.run.problems
    if recorder.uploaded:
        notes.append(f"uploaded: {recorder.uploaded}")
    for text in terminal.sections(recorder.results, settings).values():
        print(f"\n{text}")
    print("", *notes, *terminal.footnotes(recorder.results, settings), sep="\n")
    return 0 if recorder.run.green else 1
