"""shark scan"""

import argparse
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.catalog import suite_config
from shark.catalog.suite_config import SuiteConfig
from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.system.log import log
from shark.toolchain.named_devices import file_beside

_FILES_SHOWN = 10


def declare(commands: Any) -> None:
    parser = shared.command(commands, "scan", scan, ("stage_timeout",))
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="the folder to search, with its subfolders"
    )
    text = "the list to write (default: all_models.csv)"
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("all_models.csv"), metavar="LIST", help=text
    )
    parser.add_argument("--force", action="store_true", help="replace the list if it exists")
    text = "a JSON configuration of iree-test-suites, to add as a named device; may be repeated"
    parser.add_argument(
        "--config", type=Path, action="append", default=[], metavar="FILE", help=text
    )


def scan(arguments: argparse.Namespace) -> int:
    """Write a list of models from a folder of MLIR test cases.

    A case is an MLIR file with a flag file or arrays beside it. A case that cannot be run is left
    out, and is named with the reason.

    Example:
      shark scan iree-test-suites/onnx_ops -o onnx_ops.csv
    """
    from shark.frontends.mlir.scan import Scan, list_of
    from shark.frontends.protocol import call_worker
    from shark.system.files import write_atomically
    from shark.system.journal import Journal

    folder, output = arguments.folder, arguments.output
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    if output.exists() and not arguments.force:
        raise UsageError(f"{output} exists; choose another with -o, or replace it with --force")
    configs = _read_configs(arguments.config)
    devices_file = file_beside(output)
    devices = suite_config.with_devices(devices_file, configs) if configs else ""
    journal = Journal("scan", options.from_options(arguments).stage_timeout)
    with tempfile.TemporaryDirectory() as scratch:
        task = "shark.frontends.mlir.scan:scan"
        found = call_worker(task, Scan, Path(scratch), journal, bytes(folder.resolve()))
    cases = found.cases
    skipped = [f"skipped {place}: {problem}" for place, problem in found.skipped.items()]
    for line in skipped:
        print(line)
    if found.others:
        print(f"{len(found.others)} files are neither MLIR nor data: {_some(found.others)}")
    if not cases:
        reason = "every case was skipped" if skipped else "it has no .mlir or .mlirbc file"
        raise UsageError(f"found no case in {folder}: {reason}")
    output.parent.mkdir(parents=True, exist_ok=True)
    comments = [*skipped, *(f"not data: {file}" for file in found.others)]
    places = [folder.resolve() / case.data for case in cases]
    columns = _marks(configs, [place if place.is_dir() else place.parent for place in places])
    text = list_of(cases, columns, comments, folder, output.resolve().parent)
    words = ["shark", "test", "--models", str(output)]
    if configs:
        write_atomically(devices_file.resolve(), devices.encode())
        names = [config.name for config in configs.values()]
        print(f"{devices_file} has the device {' and '.join(names)}")
        words += ["--device", ",".join(names)]
    write_atomically(output.resolve(), text)
    print(f"{output}: {len(cases)} listed, {len(skipped)} skipped")
    if timed := sum(case.timed_only for case in cases):
        print(f"{timed} have no goldens: with --benchmark they are timed, and they are not checked")
    print(f"run it: {shlex.join(words)}")
    return 0


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_FILES_SHOWN]) + (", …" if names[_FILES_SHOWN:] else "")


def _read_configs(paths: Sequence[Path]) -> dict[Path, SuiteConfig]:
    configs: dict[Path, SuiteConfig] = {}
    for path in paths:
        config, unused = suite_config.read_config(path)
        if any(config.name == other.name for other in configs.values()):
            raise UsageError(f"{path}: another configuration is also named {config.name}")
        if unused:
            log.warning(f"{path}: these have no effect here: {', '.join(unused)}")
        configs[path] = config
    return configs


def _marks(configs: Mapping[Path, SuiteConfig], folders: Sequence[Path]) -> dict[str, list[str]]:
    columns = {}
    for path, config in configs.items():
        columns[f"xfail_{config.name}"], unmatched = suite_config.marks_by_folder(config, folders)
        if unmatched:
            log.warning(f"{path} names {len(unmatched)} cases that have no row: {_some(unmatched)}")
    return columns
