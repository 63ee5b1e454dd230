"""Commands that a message offers as the next step. Each runs as it is printed."""

import shlex

from shark.schema.case import Case
from shark.schema.failure import Failure
from shark.schema.row import Row
from shark.settings import ENTRY_PLACES, MODULE_OPTIONS, Settings


def command_for(command: str, case: Case, settings: Settings) -> str:
    """`shark COMMAND` on this very case, with the options that made it what it is."""
    return _shark(command, [_model(case.row)], [*_shape(case), *_options(case, settings)])


def reduce_command(case: Case, settings: Settings, failure: Failure) -> str:
    more = ["compile_only", "stage_timeout"] if failure.kind == "timeout" else ["compile_only"]
    words = [*_shape(case), *_options(case, settings), *settings.as_words(more)]
    return _shark("reduce", [_model(case.row)], words)


def check_command(case: Case, settings: Settings) -> str:
    """It takes both of the row's shapes."""
    words = _options(case, settings) + settings.as_words(["compile_only"])
    return _shark("check", [_model(case.row)], words)


def paired_command(case: Case, settings: Settings, base: str, new: str, threshold: float) -> str:
    words = [f"--paired={_model(case.row)}", *_shape(case), *_options(case, settings)]
    words += [f"--threshold={100 * threshold:g}", "--", base, new]
    return f"shark compare {shlex.join(words)}"


def _model(row: Row) -> str:
    return row.name if row.line else row.source


def _shape(case: Case) -> list[str]:
    return ["--dynamic"] if case.shape == "dynamic" else []


def _options(case: Case, settings: Settings) -> list[str]:
    words = ["--framework", case.row.framework, "--device", case.device]
    words += [f"--{column}={text}" for column, text in case.row.typed_cells]
    return words + settings.as_words(x for x in (*ENTRY_PLACES, *MODULE_OPTIONS) if x != "device")


def rebuilding(row: Row, settings: Settings) -> list[str]:
    """How to make a row's entry again with today's frameworks."""
    if not row.line:  # it is in no list, so its entry was made here and just now
        return []
    options = settings.as_words(["models", "local_tank_cache"])
    command = _shark("build --force", [row.name], options)
    when = (
        "rebuild the entry from the row's source" if row.source else "give the row a source, then"
    )
    steps = [f"{when}: {command}"]
    if settings.tank_url:
        steps.append("then run without --tank_url, and publish it")
    return steps


def _shark(command: str, names: list[str], options: list[str]) -> str:
    words = [*options, "--", *names] if names[0].startswith("-") else [*names, *options]
    return f"shark {command} {shlex.join(words)}"
