"""Commands to paste. Every one that a message, a report or the dashboard offers is made here."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from shark.schema.case import Build, Case
from shark.schema.names import device_kind
from shark.schema.result import CaseResult, Run
from shark.schema.row import Row
from shark.settings import ENTRY_PLACES, Settings

_TAKE_BOTH_SHAPES = ("check",)
_ALWAYS_RUN = ("compare", "layers")


def command_for(
    name: str,
    case: Case,
    settings: Settings,
    *more: str,
    sides: Sequence[str] = (),
    portable: bool = False,
) -> str:
    """`shark NAME` on this very case, with all that made it what it is, and then `more`.

    `sides` are those of `compare --paired`. A `portable` one is for another checkout of the list.
    """
    places = [x for x in ENTRY_PLACES if not (portable and x == "local_tank_cache")]
    words = [*settings.as_words([*places, "stage_timeout", "extreme"]), *more]
    build = case.build
    if build.name and build.target and build.name not in dict(settings.device_target):
        case = case.built_as(dataclasses.replace(build, target=None))  # its name says it
    return _command(name, case, words, sides, str(Path.cwd()) if portable else "")


def stored_command(
    name: str, result: CaseResult, run: Run, *more: str, sides: Sequence[str] = ()
) -> str:
    """Likewise for a stored result, at the top of any checkout. `bisect` names its own IREE."""
    options = run.options
    targets = options.get("device_target")
    build = Build(
        device=result.kind if result.device_kind else result.device,
        name=result.device if result.device_kind else "",
        target=dict(targets if isinstance(targets, list) else ()).get(device_kind(result.device)),
        iree=None if name == "bisect" else str(options.get("iree_dir") or "") or None,
        # A merged night has one part's options, so the result itself says whether it was run.
        runner="local" if result.device_name or not result.reached else "",
    )
    case = Case(Row(result.model, result.framework, line=1), result.shape, build)
    # An earlier release did not record the checkout. Its list was usually at the top.
    top = run.checkout or str(PurePosixPath(str(options.get("models", ""))).parent)
    command = _command(name, case, [*_stored_words(name, result, options), *more], sides, top)
    return f"git checkout {run.commit} && {command}" if run.commit.isalnum() else command


def _stored_words(name: str, result: CaseResult, options: Mapping[str, object]) -> list[str]:
    names = ["models", "tank_url", "model_config_path"]
    if options.get("tank_url"):
        names.append("shark_prefix")
    if result.cause == "timeout":
        names.append("stage_timeout")
    if name == "check" and options.get("repeat") != 1:
        names.append("repeat")
    words = [f"--{each}={options[each]}" for each in names if options.get(each)]
    words += [f"--{each}" for each in ("enable_conv_transform", "extreme") if options.get(each)]
    if isinstance(run_flags := options.get("run_flags"), list):
        words.append(f"--run_flags={shlex.join(run_flags)}")
    return words


def _command(name: str, case: Case, more: list[str], sides: Sequence[str], top: str) -> str:
    """Paths under the folder `top` start from there."""
    row, build = case.row, case.build
    words = [f"--framework={row.framework}", f"--device={build.label}"]
    if case.shape == "dynamic" and name not in _TAKE_BOTH_SHAPES:
        words.append("--dynamic")
    cells = dict(row.typed_cells)
    if build.flags is not None or build.added_flags or not build.row_flags:
        cells["flags"] = shlex.join(build.flags_for(row)) or "None"
    words += [f"--{column}={text}" for column, text in cells.items()]
    run_flags = case.run_flags[len(build.device_run_flags) :]
    if build.run_flags is not None or ("flags" in cells and run_flags):
        words.append(f"--run_flags={shlex.join(run_flags)}")
    if build.target:
        words.append(f"--device_target={build.column}={build.target}")
    if build.iree:
        words.append(f"--iree_dir={build.iree}")
    if not build.runner and name not in _ALWAYS_RUN:
        words.append("--compile_only")
    words += more
    if top.startswith("/"):
        words = [word.replace(f"={top.rstrip('/')}/", "=") for word in words]
    model = row.name if row.line else row.source
    if sides:
        return f"shark {name} {shlex.join([f'--paired={model}', *words, '--', *sides])}"
    return _shark(name, model, words)


def rebuilding(row: Row, settings: Settings) -> list[str]:
    """How to make a row's entry again with today's frameworks."""
    if not row.line:  # it is in no list, so its entry was made here and just now
        return []
    command = _shark("build --force", row.name, settings.as_words(["models", "local_tank_cache"]))
    when = (
        "rebuild the entry from the row's source" if row.source else "give the row a source, then"
    )
    steps = [f"{when}: {command}"]
    if settings.tank_url:
        steps.append("then run without --tank_url, and publish it")
    return steps


def _shark(name: str, model: str, options: list[str]) -> str:
    words = [*options, "--", model] if model.startswith("-") else [model, *options]
    return f"shark {name} {shlex.join(words)}"
