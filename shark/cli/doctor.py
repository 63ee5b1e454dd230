"""shark doctor"""

import argparse
import functools
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import StageError
from shark.system import packages
from shark.text import table

_TOOLS = ("iree-compile", "iree-run-module", "iree-benchmark-module", "iree-profile")


def declare(commands: Any) -> None:
    parser = shared.command(commands, "doctor", doctor, ("models", "iree_dir", "local_tank_cache"))
    shared.declare_output(parser, "shark_doctor")


def doctor(arguments: argparse.Namespace) -> int:
    """Show which tools, frameworks and devices are installed, and how to get the rest.

    It compiles, runs and times a tiny program on each device, including emulators and the boards
    in devices.toml. Exits with 1 if that fails.
    """
    from shark.diagnose.doctor import try_device, try_runner, write_reports
    from shark.schema.frameworks import FRAMEWORKS
    from shark.store.releases import tools_of
    from shark.toolchain import devices
    from shark.toolchain.builds import build_named
    from shark.toolchain.launch import LOCAL
    from shark.toolchain.named_devices import read_devices

    settings = options.from_options(arguments)
    tools = tools_of(settings.iree_dir, settings)
    facts = LOCAL.describe()
    rows = [
        ["machine", f"{facts['system']}, {facts['cpu']}, {facts['cores']} cores"],
        ["cache", str(settings.cache_dir)],
    ]
    for name in _TOOLS:
        try:
            rows.append([name, str(tools.path(name))])
        except StageError as error:
            rows.append([name, f"missing: {error}"])
    if not all(map(tools.find, _TOOLS[:2])):
        print(table(rows))
        return 1
    rows.append(["IREE", "; ".join([tools.compiler_version(), *tools.notices()])])
    extras = {name: framework.packages for name, framework in FRAMEWORKS.items()}
    extras["torch"] += ("transformers",)
    extras |= {"vision": ("torchvision", "timm"), "gcs": ("gcsfs",), "s3": ("s3fs",)}
    for extra, wanted in extras.items():
        found = packages.versions(wanted)
        present = ", ".join(f"{name} {version}" for name, version in found.items())
        whole = len(found) == len(wanted)
        rows.append([extra, present if whole else f"missing: {packages.install_command(extra)}"])
    problems = {}
    for kind in devices.BACKENDS:
        device = devices.probe(kind, functools.partial(LOCAL.dump_devices, tools))
        if isinstance(device, devices.Device):
            notes = [device.name]
            if device.target:
                notes.append(f"target {device.target}")
            if device.software:
                notes.append("software")
            problems[kind] = try_device(kind, settings, arguments.output)
            verdict = "FAILS: see below" if problems[kind] else "compiles, runs and profiles"
            rows.append([kind, f"{', '.join(notes)}: {verdict}"])
        else:
            problems[kind] = devices.why_absent(kind, device) if device.broken else ""
            rows.append(
                [kind, f"{devices.why_absent(kind, device)}; --compile_only works without it"]
            )
    broken = False
    for name, build in read_devices(settings.models).items():
        if build.runner not in ("", "local"):
            line, fails = try_runner(build_named(name, settings), settings)
            rows.append([name, line])
            broken |= fails
    print(table(rows))
    problems = {kind: problem for kind, problem in problems.items() if problem}
    for problem in problems.values():
        print(f"\n{problem}")
    write_reports(problems, tools, arguments.output)
    if problems:
        print(f"\nto report this, attach the folder {arguments.output} to an issue of this project")
    return int(bool(problems) or broken)
