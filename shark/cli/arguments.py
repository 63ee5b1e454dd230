"""Arguments that several commands share."""

import argparse
import copy
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.catalog.read import adhoc_row, amend_row, close_names, read_rows, select_rows
from shark.errors import UsageError
from shark.schema import values
from shark.schema.case import Build, Case
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.row import COLUMNS, Row
from shark.settings import Settings
from shark.store.releases import tools_of
from shark.system.log import log
from shark.toolchain.builds import builds_of

Handler = Callable[[argparse.Namespace], int]
PLACES = options.ENTRY_PLACES
MODULE_OPTIONS = (*options.MODULE_OPTIONS, "module_cache_url", "module_cache_write")
ENTRY_OPTIONS = (*PLACES, "cache_limit", "update_tank", "stage_timeout", "extreme")
_OPTION_COLUMNS = [column for column in COLUMNS.values() if column.is_option]
# The headings of --help. A setting that is not named here goes with the command's own options.
_HEADINGS = {
    "devices and IREE": (*options.MODULE_OPTIONS, "compile_only"),
    "timing": (
        *("benchmark", "onnx_bench", "engines", "layer_gap", "enable_tf32"),
        *("num_warmup_iterations", "num_iterations"),
        *("dispatch_benchmarks", "dispatch_benchmarks_dir"),
    ),
    "reproducers (folders that repeat a case without this suite)": (
        *("save_repro", "save_fails", "repro_dir"),
    ),
    "the cache, and the tank (a shared store of imported models)": (
        *("local_tank_cache", "cache_limit", "module_cache_url", "module_cache_write"),
        *("tank_url", "shark_prefix", "update_tank"),
    ),
    "CI and uploads": (
        *("ci", "ci_sha", "shard", "shard_times", "upload_url", "upload_models", "single_writer"),
    ),
}


class _HelpFormatter(argparse.HelpFormatter):
    """Shows a short usage line and one spelling of each option, and keeps paragraphs."""

    def add_usage(
        self, usage: str | None, actions: Iterable[Any], groups: Any, prefix: str | None = None
    ) -> None:
        needed = [each for each in actions if each.required or not each.option_strings]
        self._prog += " [options]"
        super().add_usage(usage, needed, (), prefix)

    def add_argument(self, action: argparse.Action) -> None:
        shown = copy.copy(action)
        hyphenated = {name.replace("_", "-") for name in action.option_strings if "_" in name}
        shown.option_strings = [name for name in action.option_strings if name not in hyphenated]
        super().add_argument(shown)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Examples are left as they are, so that they can be pasted."""
        return "\n\n".join(
            part if part.startswith("Example") else textwrap.fill(part, width)
            for part in text.split("\n\n")
        )


def command(
    commands: Any, name: str, run: Handler, shared: Collection[str], every_device: bool = False
) -> argparse.ArgumentParser:
    """Add a command. Its function's docstring is its help, and `shared` names settings."""
    parser = add_parser(commands, name, inspect.getdoc(run) or "", shared, every_device)
    parser.set_defaults(run=run)
    return parser


def add_parser(
    commands: Any, name: str, text: str, shared: Collection[str], every_device: bool
) -> argparse.ArgumentParser:
    """Add a command's parser, with its shared settings under their headings.

    With no --device, a command takes cpu, or with `every_device` all the usual devices.
    """
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        description=text,
        epilog="In an option's name, you may write - for _.",
        formatter_class=_HelpFormatter,
        allow_abbrev=False,
    )
    texts = {} if every_device else {"device": f"{options.DEVICE_HELP} (default: cpu)"}
    ungrouped = set(shared)
    for heading, names in _HEADINGS.items():
        group = parser.add_argument_group(heading)
        options.declare(group.add_argument, ungrouped.intersection(names), texts)
        ungrouped -= set(names)
    options.declare(parser.add_argument, ungrouped)
    return parser


def option(parser: argparse.ArgumentParser, name: str, **details: Any) -> None:
    """Add an option in both spellings."""
    parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name}".replace("_", "-")]), **details)


def warn_of_tools(settings: Settings, *builds: Build) -> None:
    for build in builds:
        for notice in tools_of(build.iree, settings).notices() if build.iree else ():
            log.warning(notice)


def settings_with_upload_url(arguments: argparse.Namespace) -> Settings:
    if not (settings := options.from_options(arguments, ci=True)).upload_url:
        raise UsageError("give --upload_url, or set SHARK_UPLOAD_URL")
    return settings


def declare_rows(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="MODEL", help="names of rows in the list (default: all)"
    )
    declare_tags(parser)


def declare_tags(parser: argparse.ArgumentParser) -> None:
    text = "select rows by their tags, as in 'vision and not large'"
    parser.add_argument("-m", "--tag", action="append", default=[], metavar="TAGS", help=text)


def rows_of(arguments: argparse.Namespace, settings: Settings) -> list[Row]:
    return select_rows(read_rows(settings.models), arguments.names, arguments.tag)


def declare_model(parser: argparse.ArgumentParser, flag: str = "", several: bool = False) -> None:
    text = (
        "a model's file or folder, hf:org/name, py:module:function…, or the name of a row in "
        "the list (see --models)"
    )
    named: dict[str, Any] = {"dest": "model"} if flag else {"nargs": "*"} if several else {}
    parser.add_argument(flag or "model", metavar="MODEL", help=text, **named)
    parser.add_argument(
        "--framework",
        choices=FRAMEWORKS,
        help="the model's framework (default: detected)",
    )
    for column in _OPTION_COLUMNS:
        option(parser, column.name, metavar="VALUE", help=column.help)


def row_of(arguments: argparse.Namespace, settings: Settings) -> Row:
    """The list's row with the arguments in place of its cells, or a row made for a source."""
    name, framework = arguments.model, arguments.framework
    given = {column.name: getattr(arguments, column.name) for column in _OPTION_COLUMNS}
    cells = {column: text for column, text in given.items() if text is not None}
    listed = arguments.shark_models or settings.models.exists()
    rows = read_rows(settings.models) if listed else []
    found = [x for x in rows if name in (x.name, x.folder) and framework in (None, x.framework)]
    if len(found) > 1:
        raise UsageError(f"{name} has a row for several frameworks; choose one with --framework")
    if found:
        return amend_row(found[0], cells)
    no_source = ":" not in name and not Path(re.split("[#?]", name)[0]).exists()
    if rows and no_source:
        raise UsageError(f"{name!r} is neither a file nor a row{close_names(rows, name)}")
    try:
        return adhoc_row({**cells, "source": name, "framework": framework or ""})
    except UsageError as error:
        if no_source and not listed:
            raise UsageError(f"{error}; if it is a row, name its list with --models") from error
        raise


def declare_significance(
    parser: argparse.ArgumentParser,
    budget: int = 180,
    spent_on: str = "timing each pair of modules",
) -> None:
    text = "ignore a change in latency that is smaller than this (default: 5)"
    parser.add_argument(
        "--threshold", type=values.number(float, 0.1), default=5, metavar="PERCENT", help=text
    )
    text = f"seconds for {spent_on}; compiling and checking are extra (default: {budget})"
    parser.add_argument(
        "--budget", type=values.number(float, 0.1), default=budget, metavar="SECONDS", help=text
    )


def declare_case(parser: argparse.ArgumentParser, flag: str = "", several: bool = False) -> None:
    declare_model(parser, flag, several)
    parser.add_argument(
        "--dynamic",
        action="store_true",
        help="use the case with dynamic input sizes (default: the static case)",
    )


def declare_output(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"the folder to write to (default: {default})"
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(default), metavar="DIR", help=text
    )


def case_of(arguments: argparse.Namespace) -> tuple[Case, Settings]:
    settings = options.from_options(arguments, device=arguments.shark_device or ("cpu",))
    if len(settings.device) > 1:
        raise UsageError("this command takes one device")
    [build] = builds_of(settings)
    warn_of_tools(settings, build)
    shape = "dynamic" if getattr(arguments, "dynamic", False) else "static"
    return Case(row_of(arguments, settings), shape, build), settings
