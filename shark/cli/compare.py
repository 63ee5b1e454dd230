"""shark gate and shark compare"""

import argparse
import functools
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.report.comparison import changes_data, changes_text, paired_text
from shark.runs import archive
from shark.runs.record import SUMMARY
from shark.schema import values
from shark.schema.changes import FORMAT, Changes
from shark.schema.result import Record
from shark.system import machine
from shark.system.files import encode
from shark.text import redact
from shark.toolchain.builds import builds_of, with_side

GATE_FOLDER = Path("shark_gate")
_OPTIONS = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS)
_GATE_OPTIONS = (*_OPTIONS, "compile_only", "shard", "shard_times", "ci", "ci_sha")


def declare(commands: Any) -> None:
    parser = shared.command(commands, "gate", gate, _GATE_OPTIONS, every_device=True)
    for side in ("base", "new"):
        text = (
            "an IREE release such as 3.13.0, a build folder, or flags that replace each row's own"
        )
        parser.add_argument(side, metavar=side.upper(), help=text)
    parser.add_argument(
        "-k", default="", metavar="WORDS", help="select cases by their ids, as in shark test"
    )
    shared.declare_tags(parser)
    text = "check N cases at once; auto means one for each core (default: 1)"
    parser.add_argument("-n", "--numprocesses", type=_workers, default=1, metavar="N", help=text)
    shared.declare_significance(parser, 300, "timing the whole list")
    text = f"where the report and each side's results go (default: {GATE_FOLDER})"
    shared.option(parser, "results_dir", type=Path, default=GATE_FOLDER, metavar="DIR", help=text)
    _declare_documents(parser)

    parser = shared.command(commands, "compare", compare, _OPTIONS)
    for side in ("base", "new"):
        text = (
            "a results folder, or a store of dated runs; with --paired, a build folder, a release "
            "or flags"
        )
        parser.add_argument(side, metavar=side.upper(), help=text)
    shared.declare_case(parser, "--paired")
    shared.declare_significance(parser, spent_on="the timing of --paired")
    _declare_documents(parser)


def _declare_documents(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="also write the report as Markdown"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report as JSON")


def _workers(text: str) -> int:
    return machine.cores() if text == "auto" else max(int(values.number(int, 0)(text)), 1)


def gate(arguments: argparse.Namespace) -> int:
    """Check whether a change to IREE broke or slowed any model in a list.

    Each case is checked with BASE and with NEW, and is timed on both if their modules or runtimes
    differ. Exits with 1 on a regression. A timing that is still undecided when --budget ends is
    reported, and is no regression. To compare flags, put -- before them; None means no flags.

    Examples:
      shark gate 3.13.0 3.14.0 --models my.csv --device cpu
      shark gate 3.14.0 ~/iree-build --models my.csv
      shark gate --models my.csv -- None fast
    """
    from shark.diagnose.doctor import try_build
    from shark.plugin.standalone import select
    from shark.runs.gate import Gate

    folder = arguments.results_dir.expanduser().absolute()
    settings = options.from_options(arguments, results_dir=folder, upload_url="")
    words = [f"--models={settings.models}", f"--device={','.join(settings.devices)}"]
    cases, _ = select([*words, "-k", arguments.k, "-m", " or ".join(arguments.tag)])
    builds = {build.label: build for build in builds_of(settings)}
    sides = arguments.base, arguments.new
    shared.warn_of_tools(settings, *(with_side(builds_of(settings)[0], side) for side in sides))
    found = Gate(
        sides=sides,
        settings=settings,
        threshold=arguments.threshold / 100,
        budget=arguments.budget,
        workers=arguments.numprocesses,
        try_build=functools.cache(lambda build: try_build(build, settings)),
    ).run([case.built_as(builds[case.device]) for case in cases])
    status = _report(found, arguments)
    if any(each.verdict == "inconclusive" for each in found.latencies):
        print(f"to decide the undecided timings, give a --budget above {arguments.budget:g}")
    print(f"report: {arguments.results_dir / SUMMARY}")
    return status


def compare(arguments: argparse.Namespace) -> int:
    """Show what broke, was fixed or became slower between two stored runs.

    With --paired MODEL, it instead times that model now, with two builds of IREE or two sets of
    flags in turn. Exits with 1 on a regression.

    Examples:
      shark compare base_results new_results
      shark compare --paired model.onnx 3.13.0 3.14.0
      shark compare --paired model.onnx -- None "data-tiling --device_allocator=caching"
    """
    from shark.runs import changes

    if arguments.model:
        return _paired(arguments)
    base, new = _stored(arguments.base, arguments.new)
    return _report(changes.between(base, new, arguments.threshold / 100), arguments)


def _stored(base: str, new: str) -> tuple[Record, Record]:
    """Of dated runs, the new one is the newest, and each case has its own base among them."""
    from shark.runs.nightly.bases import base_results, read_history

    runs = archive.find_runs([new])
    bases = runs if base == new else archive.find_runs([base], required=False)
    if not bases:
        raise UsageError(f"{redact(base)} holds neither a run nor dated runs")
    newest, record = runs[-1], runs[-1].read()
    if not bases[0].folder:
        return bases[0].read(), record
    if not (found := base_results(read_history(bases, before=record.run), record)):
        raise UsageError(f"{bases[0].remote.label} has no green run from before {newest.name}")
    return found[1], record


def _paired(arguments: argparse.Namespace) -> int:
    from shark.bench.paired import Limits
    from shark.runs.speed import time_cases

    case, settings = shared.case_of(arguments)
    base, new = (case.built_as(with_side(case.build, x)) for x in (arguments.base, arguments.new))
    shared.warn_of_tools(settings, base.build, new.build)
    timed = time_cases(base, new, settings, Limits(arguments.threshold / 100, arguments.budget))
    print(text := paired_text(timed))
    _write_documents(arguments, f"{text}\n", {"format": FORMAT, **vars(timed)})
    return int(timed.verdict == "slower")


def _report(found: Changes, arguments: argparse.Namespace) -> int:
    print(changes_text(found), end="")
    _write_documents(arguments, changes_text(found, markdown=True), changes_data(found))
    return int(found.red)


def _write_documents(arguments: argparse.Namespace, markdown: str, data: object) -> None:
    for path, content in ((arguments.markdown, markdown.encode()), (arguments.json, encode(data))):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
