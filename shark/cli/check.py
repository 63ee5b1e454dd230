"""shark check, and the help of shark test"""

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
_TEST_HELP = """Check every model in a CSV list.

A case is one row of the list on one device, with static or dynamic input sizes. This command runs
the cases with pytest, so it also takes the options that pytest --help lists.

Examples:
  shark test --models my.csv --device cpu
  shark test --models my.csv --device cpu --update_xfails"""


def declare(commands: Any) -> None:
    names = [name for name in options.names() if name not in _LIST_ONLY]
    shared.declare_model(parser := shared.command(commands, "check", check, names))
    text = "import the model again, even if it is cached"
    parser.add_argument("--force", action="store_true", help=text)

    # This parser only prints help. pytest parses the words of shark test.
    parser = shared.add_parser(commands, "test", _TEST_HELP, options.names(), every_device=True)
    text = "select cases by their ids, as in 'resnet and static'"
    parser.add_argument("-k", metavar="WORDS", help=text)
    text = "select rows by their tags, as in 'vision and not large'"
    parser.add_argument("-m", metavar="TAGS", help=text)


def check(arguments: argparse.Namespace) -> int:
    """Check that IREE gives the same outputs as the model's own framework.

    It needs no list. It checks a static case, compiled for one input size, and a dynamic case,
    compiled once for many sizes. Exits with 1 if either fails.

    Examples:
      shark check model.onnx
      shark check model.onnx --data samples.npz --benchmark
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
