"""Finding a row's source on this machine."""

import dataclasses
from pathlib import Path

from shark.errors import StageError
from shark.frontends.protocol import Request, call_worker, request_of
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.system.journal import Journal


def locate(row: Row, scratch: Path, journal: Journal, revision: str = "") -> Request:
    """Make sure that the row's source is on this machine, downloading it from the hub."""
    source = parse_source(row.source, row.home)
    request = request_of(row)
    if source.scheme == "file" and not (row.home / source.name).exists():
        raise StageError(f"the source {row.home / source.name} does not exist", "setup")
    if row.data and not (row.home / row.data).exists():
        raise StageError(f"the data {row.home / row.data} does not exist", "setup")
    if not source.hub_repo:
        return request
    request = dataclasses.replace(request, revision=revision or source.revision)
    return call_worker("shark.frontends.hub:download", Request, scratch, journal, request)
