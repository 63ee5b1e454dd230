"""The `shark` command."""

import argparse
import importlib
import io
import pkgutil
import signal
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from shark.errors import SharkError, StageError, UsageError
from shark.settings import without_swallowing
from shark.system import packages
from shark.system.log import showing_progress
from shark.text import first_line, redact

_TASKS = {
    "Check models": ("check", "test", "bundle", "scan", "doctor"),
    "See what a list has": ("list", "status", "coverage"),
    "Find what is wrong or slow": ("layers", "reduce", "analyze", "tune"),
    "Search for IREE's bugs": ("hunt",),
    "Compare builds of IREE": ("gate", "compare", "bisect"),
    "Share imported models": ("build", "fetch", "publish", "snapshots", "cache"),
    "Run every night": ("nightly", "accept", "merge", "upload", "report"),
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    words = without_swallowing(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["test"] and {"-h", "--help"} & set(words):
        words = ["test", "--help"]
    elif words[:1] == ["test"]:  # its options are pytest's to parse
        from shark.plugin.standalone import main as test

        return test(words[1:])
    arguments = _parser().parse_args(words)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with showing_progress():
            return int(arguments.run(arguments))
    except (SharkError, OSError) as error:
        print(f"shark {arguments.command}: {redact(str(error))}", file=sys.stderr)
        if isinstance(error, StageError) and error.log:
            print(f"full log: {_keep(error.log)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print(f"shark {arguments.command}: interrupted", file=sys.stderr)
        return 130


def _keep(log: str) -> str:
    """These commands have no folder of results."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="shark-", suffix=".log", delete=False
    ) as file:
        file.write(log)
    return file.name


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # it repeats the words that it does not know


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="shark",
        description="Check that real models still compile with IREE, give their framework's\n"
        "answers, and run fast.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=str(packages.version("shark-tank")))
    text = "one of those below; for its options, run shark COMMAND --help"
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", help=text)
    for module in pkgutil.iter_modules(__path__):  # what is slow to import waits for its command
        if module.name != "arguments":
            importlib.import_module(f"shark.cli.{module.name}").declare(commands)
    lines = []
    for task, names in _TASKS.items():
        lines.append(f"\n{task}:")
        for name in names:
            summary = first_line(commands.choices[name].description)
            lines += textwrap.wrap(
                f"{name:<11}{summary}", 100, initial_indent=" " * 4, subsequent_indent=" " * 15
            )
    parser.epilog = "\n".join(lines).lstrip()
    return parser
