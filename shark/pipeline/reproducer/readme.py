"""A reproducer's README: a bug report, as Markdown for IREE's issue tracker."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from shark.pipeline.reproducer.script import Steps
from shark.schema.result import CaseResult
from shark.system import machine, packages
from shark.text import escape_markdown, table
from shark.toolchain import runner
from shark.toolchain.module import Module
from shark.toolchain.tools import Tools

_INLINE_LINES, _INLINE_BYTES = 60, 12_000


def bug_report(
    result: CaseResult,
    diagnostic: str,
    steps: Steps,
    mlir: Path,
    alone: str,
    facts: Mapping[str, str],
) -> str:
    """`alone` is the command of a dispatch that fails by itself, if there is one."""
    what = "passes" if result.accuracy else "compiles"
    if result.stage:
        what = f"fails at {result.stage}"
    parts = [f"### {escape_markdown(result.label)} {what}"]
    if result.stage:
        parts.append(_fenced(diagnostic))
    if text := _short_text(mlir):
        parts += [f"`{mlir.name}`:", _fenced(text, "mlir")]
    commands = [steps.compile_command]
    if steps.run:
        failed = (each.input_set for each in result.accuracy if not each.passed)
        commands.append(steps.run_command(next(failed, 0)))
    parts += ["To reproduce:", _fenced("\n".join(map(shlex.join, commands)), "sh")]
    if alone:
        parts += ["This dispatch fails by itself:", _fenced(alone, "sh")]
    parts += [
        "`./repro.sh` has every command, and needs only IREE's tools on `PATH`. "
        "It exits with a status other than 0 while the fault remains.",
        table(
            [["", ""], *([name, value] for name, value in facts.items() if value)], markdown=True
        ),
    ]
    return "\n\n".join(parts) + "\n"


def versions_of(module: Module) -> dict[str, str]:
    """Of IREE, and of the packages that exported the program."""
    versions = {"iree-compile": module.tools.compiler_version()}
    if module.tools.find(runner.TOOL) == Tools().find(runner.TOOL):
        versions |= packages.versions(["iree-base-runtime"])
    else:
        versions[runner.TOOL] = "a build from --iree_dir"
    exporters = dict(module.entry.manifest.recipe.exporter)
    exporters.pop("shark", None)  # the revision of the suite's frontends, which is no version
    return versions | exporters | packages.versions(["shark-tank"])


def setting_of(result: CaseResult, module: Module, steps: Steps) -> dict[str, str]:
    """What ran, and on what."""
    device = module.device
    facts = {"source": f"{result.source} {result.revision}".strip()}
    if any(steps.expected) and steps.run:
        facts["tolerance"] = result.rule
    facts["device"] = result.device_name or f"{result.device}, compiled only"
    facts["driver"] = device.driver
    if device.kind == "cpu" or device.software:
        facts["CPU"] = "" if result.device_name == machine.cpu_name() else machine.cpu_name()
        facts["CPU features"] = " ".join(machine.cpu_features())
    return {**facts, "system": str(machine.describe()["system"])}


def _short_text(mlir: Path) -> str:
    """Empty for a long program, and for bytecode."""
    if mlir.stat().st_size > _INLINE_BYTES or (data := mlir.read_bytes()).startswith(b"ML\xefR"):
        return ""
    text = data.decode(errors="replace").strip()
    return text if len(text.splitlines()) <= _INLINE_LINES else ""


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
