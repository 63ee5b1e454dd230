"""What a night stores beside its results, and takes no verdict from: a hunt, and architectures."""

import io
import zipfile
import zlib
from pathlib import Path

from shark.runs import record
from shark.runs.archive import Stored
from shark.schema import hunt
from shark.schema.result import CaseResult, Record
from shark.settings import Settings
from shark.store.remote import Remote
from shark.system.files import FormatError, decode

HUNT, ARCHITECTURES = "hunt.zip", "architectures.jsonl"
_MAX_HUNT_BYTES = 1 << 30


def read_hunt(folder: Path) -> hunt.Hunt:
    if not (path := folder / hunt.FILE).is_file():
        raise FormatError(f"{folder} is not a hunt's folder: it has no {hunt.FILE}")
    return decode(path.read_bytes(), hunt.Hunt, hunt.FORMAT, str(path))


def attach_hunt(folder: Path, results: Path) -> None:
    with zipfile.ZipFile(record.folder(results).path(HUNT), "w", zipfile.ZIP_DEFLATED) as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.name != ".lock":
                packed.write(path, path.relative_to(folder))


def attach_architectures(folder: Path, results: Path) -> Record:
    found = record.read_run(folder)
    record.folder(results).write(ARCHITECTURES, (folder / record.RESULTS).read_bytes())
    return found


def upload(results: Path, night: str, settings: Settings) -> None:
    """Add them to a night that is uploaded already, with the summary that now tells of them."""
    remote = Remote(settings.upload_url, writing=True, single_writer=settings.single_writer)
    own = record.folder(results).own()
    for name in (x for x in (HUNT, ARCHITECTURES, record.SUMMARY) if x in own):
        remote.upload(results / name, f"{night}/{name}")


def unpack_hunt(stored: Stored, folder: Path) -> hunt.Hunt | None:
    """It is only to be read. Its programs are Python, and a store of results may run nothing."""

    def unpack(data: bytes, what: str) -> hunt.Hunt:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as packed:
                if sum(each.file_size for each in packed.infolist()) > _MAX_HUNT_BYTES:
                    raise FormatError(f"{what} holds more than {_MAX_HUNT_BYTES} bytes")
                packed.extractall(folder)
                return decode(packed.read(hunt.FILE), hunt.Hunt, hunt.FORMAT, what)
        except (zipfile.BadZipFile, zlib.error, KeyError) as error:
            raise FormatError(f"{what} is damaged: {error}") from error

    return stored.document(HUNT, unpack)


def stored_architectures(stored: Stored) -> list[CaseResult] | None:
    return stored.document(ARCHITECTURES, record.parse_results)
