"""shark bundle"""

import argparse
from typing import Any

from shark.cli import arguments as shared
from shark.report import terminal
from shark.system.log import log


def declare(commands: Any) -> None:
    names = (*shared.ENTRY_OPTIONS, *shared.MODULE_OPTIONS)
    shared.declare_case(parser := shared.command(commands, "bundle", bundle, names))
    shared.declare_output(parser, "shark_bundle")


def bundle(arguments: argparse.Namespace) -> int:
    """Check a model, and write its compiled module to a folder that is ready to ship.

    If the check fails, nothing is written. A module for cpu, the default, runs only on this
    machine's kind of CPU. For other machines, name one device.

    Example:
      shark bundle model.onnx --device x86-64-v3 -o app
    """
    from shark.pipeline.bundle import write_bundle

    case, settings = shared.case_of(arguments)
    result = write_bundle(case, settings, arguments.output)
    for warning in result.warnings:
        log.warning(warning)
    if result.red:
        print(f"{terminal.failure(result)}\nno bundle was written")
        return 1
    print(terminal.success(result))
    return 0
