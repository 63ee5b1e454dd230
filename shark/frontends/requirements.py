"""What importing a row takes: its packages, looked at without importing them, and its source."""

import dataclasses
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from shark.errors import MissingFramework, StageError
from shark.frontends import preloads
from shark.frontends.protocol import Request, call_worker, request_of
from shark.schema import contents
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.system import packages
from shark.system.journal import Journal

# Raise this when a change to a frontend changes what it exports: cached entries are then rebuilt.
EXPORTER_REVISION = "7"


def required_packages(row: Row) -> dict[str, str]:
    """The packages that import a row's model, each with the extra that installs it."""
    framework = FRAMEWORKS[row.framework]
    needed = dict.fromkeys(framework.packages, row.framework)
    if not framework.also_needs:  # which spares a look at the source
        return needed
    if (kind := parse_source(row.source, row.home).kind) in framework.also_needs:
        package, extra = framework.also_needs[kind]
        needed[package] = extra
    return needed


def missing_packages(row: Row) -> dict[str, str]:
    return {
        name: extra for name, extra in required_packages(row).items() if not packages.version(name)
    }


def must_run_recipe(row: Row) -> bool:
    """Whether only the row's recipe can tell what it gives, and this machine can run that."""
    package = parse_source(row.source).recipe_module.partition(".")[0]
    if not row.recipe_may_change or missing_packages(row):
        return False
    return bool(PathFinder.find_spec(package, [str(row.home)]) or find_spec(package))


def require(row: Row) -> None:
    source = parse_source(row.source, row.home)
    if source.holds in contents.REFUSALS:
        raise StageError(contents.refusal(source.holds, row.home / source.name), "setup")
    if missing := missing_packages(row):
        command = packages.install_command(*dict.fromkeys(missing.values()))
        raise MissingFramework(f"needs {' and '.join(missing)}: {command}")


def exporter(row: Row) -> dict[str, str]:
    """The versions that an entry built here would record."""
    # IREE's importer is left out: the same MLIR should go to the old compiler and the new.
    return {"shark": EXPORTER_REVISION, **packages.versions(required_packages(row))}


def locate(
    row: Row, scratch: Path, journal: Journal, revision: str = "", extreme: bool = False
) -> Request:
    """Make sure that the row's source is on this machine, downloading it from the hub."""
    source = parse_source(row.source, row.home)
    request = request_of(row, extreme)
    if source.scheme == "file" and not (row.home / source.name).exists():
        raise StageError(f"the source {row.home / source.name} does not exist", "setup")
    if row.data and not (row.home / row.data).exists():
        raise StageError(f"the data {row.home / row.data} does not exist", "setup")
    if not source.hub_repo:
        return request
    request = dataclasses.replace(request, revision=revision or source.revision)
    task = "shark.frontends.hub:download"
    return call_worker(task, Request, scratch, journal, request, preload=[preloads.HUB])
