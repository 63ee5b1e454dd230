"""Commands for a stored result, which work at the top of any checkout of its list."""

import shlex
from pathlib import PurePosixPath

from shark.schema.names import device_kind
from shark.schema.result import CaseResult, Run
from shark.schema.site import NightCard
from shark.schema.values import RELEASE
from shark.settings import Settings
from shark.verify.failures import is_reducible


def iree_of(run: Run) -> str:
    """A release's number, or a folder on the run's machine."""
    return str(run.options.get("iree_dir") or run.versions.get("iree-base-compiler", ""))


def again(result: CaseResult, run: Run) -> dict[str, str]:
    """By their titles. They take the list, the snapshot and the IREE of that night."""
    words = _case(result, run)
    if run.options.get("iree_dir"):
        words.append(f"--iree_dir={_in_checkout(run, 'iree_dir')}")
    repeat = run.options.get("repeat", 1)
    repeats = [f"--repeat={repeat}"] if repeat != 1 else []
    found = {"Run it again": _at_commit(run.commit, "check", [*words, *repeats], result)}
    if result.failure and is_reducible(result.failure):
        found["Reduce it"] = _at_commit(run.commit, "reduce", [*words, *_shape(result)], result)
    return found


def _shape(result: CaseResult) -> list[str]:
    return ["--dynamic"] if result.shape == "dynamic" else []


def bisect(result: CaseResult, run: Run, good: NightCard, bad: NightCard) -> tuple[str, str]:
    """The command, or else why there is none."""
    if good.iree != bad.iree and good.iree and bad.iree:
        words = [*_case(result, run), f"--good={good.iree}", f"--bad={bad.iree}"]
        return _at_commit(bad.commit, "bisect", [*words, *_shape(result)], result), ""
    if good.compiler != bad.compiler or (good.iree and not RELEASE.fullmatch(good.iree)):
        return (
            "",
            "Both nights took IREE from one place. Give shark bisect a folder for each build.",
        )
    commits = (
        f": git log {good.commit[:12]}..{bad.commit[:12]}" if good.commit != bad.commit else ""
    )
    return (
        "",
        f"IREE was the same on both nights. Look at the list, the entry or the machine{commits}",
    )


def _case(result: CaseResult, run: Run) -> list[str]:
    options = run.options
    words = [f"--framework={result.framework}", f"--device={result.device}"]
    words += [
        f"--{name}={_in_checkout(run, name)}"
        for name in ("models", "tank_url", "model_config_path")
        if options.get(name)
    ]
    if options.get("tank_url"):
        words += [f"--shark_prefix={options.get('shark_prefix', 'latest')}", "--update_tank"]
    targets = options.get("device_target")
    for kind, target in targets if isinstance(targets, list) else ():
        words += [f"--device_target={kind}={target}"] if kind == device_kind(result.device) else []
    if options.get("enable_conv_transform"):
        words.append("--enable_conv_transform")
    if result.cause == "timeout":
        words.append(f"--stage_timeout={options.get('stage_timeout', Settings.stage_timeout)}")
    # A merged night has one part's options, so the result itself says whether it was run.
    return words if result.device_name or not result.reached else [*words, "--compile_only"]


def _in_checkout(run: Run, option: str) -> str:
    """An earlier release did not record the checkout. Its list was usually at the top."""
    text = str(run.options[option])
    top = run.checkout or PurePosixPath(str(run.options.get("models", ""))).parent
    path = PurePosixPath(text)
    return str(path.relative_to(top)) if path.is_absolute() and path.is_relative_to(top) else text


def _at_commit(commit: str, command: str, words: list[str], result: CaseResult) -> str:
    model = result.model
    words = [*words, "--", model] if model.startswith("-") else [model, *words]
    checkout = f"git checkout {commit} && " if commit.isalnum() else ""
    return f"{checkout}shark {command} {shlex.join(words)}"
