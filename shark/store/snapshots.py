"""Dated snapshots of a tank.

    files/<sha256>                  every file and manifest, once
    <date>_<sha>/snapshot.json      entry name -> digest of its manifest
    latest/snapshot.json            a copy of one of those

A snapshot exists once its snapshot.json does, and that is written last.
"""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from shark.errors import SharkError, UsageError
from shark.schema.entry import MANIFEST, Entry
from shark.store.manifests import MAX_MANIFEST_BYTES, SHA256, parse_manifest
from shark.store.remote import Remote
from shark.system.files import FormatError, decode, encode

FORMAT = 1
INDEX = "snapshot.json"
DATED = re.compile(r"\d{4}-\d\d-\d\d_\w+")
_ORPHAN_S = 24 * 3600  # a younger file that no snapshot uses may be a publisher's, at work now


@dataclass(frozen=True)
class Snapshot:
    format: int
    name: str
    published: str
    entries: dict[str, str]


@dataclass(frozen=True)
class Upload:
    snapshot: Snapshot
    total_bytes: int
    sent_bytes: int


def dated_name(sha: str) -> str:
    return f"{datetime.now(UTC):%Y-%m-%d}_{sha[:7]}"


def read_snapshot(remote: Remote, prefix: str) -> Snapshot | None:
    data = remote.read(f"{prefix}/{INDEX}", MAX_MANIFEST_BYTES)
    if data is None:
        return None
    snapshot = decode(data, Snapshot, FORMAT, f"{remote.label}/{prefix}/{INDEX}")
    if not all(map(SHA256.fullmatch, snapshot.entries.values())):
        raise FormatError(f"{remote.label}/{prefix}/{INDEX} is refused: a digest is not valid")
    return snapshot


def read_manifest(remote: Remote, digest: str) -> bytes:
    data = remote.read(f"files/{digest}", MAX_MANIFEST_BYTES)
    if data is None or hashlib.sha256(data).hexdigest() != digest:
        raise FormatError(f"the manifest {remote.label}/files/{digest} is absent or damaged")
    return data


def shapes_of(remote: Remote, snapshot: Snapshot) -> list[tuple[str, str, str]]:
    """The folder, digest and shape of each program in a snapshot."""
    return [
        (folder, digest, shape)
        for folder, digest in snapshot.entries.items()
        for shape in parse_manifest(read_manifest(remote, digest), folder).programs
    ]


def list_snapshots(remote: Remote) -> list[Snapshot]:
    """Oldest first."""
    found = (read_snapshot(remote, name) for name in remote.list() if DATED.fullmatch(name))
    return sorted(filter(None, found), key=lambda each: (each.name[:10], each.published))


def upload(
    remote: Remote, name: str, entries: dict[str, Entry], say: Callable[[str], None]
) -> Upload:
    """Write a snapshot. Doing so again with the same entries finishes or repairs it."""
    digests = {folder: entry.digest for folder, entry in sorted(entries.items())}
    existing = read_snapshot(remote, name)
    if existing and existing.entries != digests:
        raise UsageError(
            f"{remote.label}/{name} exists with other entries, and is never overwritten; "
            "name another commit with --ci_sha"
        )
    files: dict[str, Path] = {}
    for entry in entries.values():
        files[entry.digest] = entry.path / MANIFEST
        files |= {file.sha256: entry.path / each for each, file in entry.manifest.files.items()}

    def send(digest: str) -> int:
        size = files[digest].stat().st_size
        if (info := remote.info(f"files/{digest}")) and info["size"] == size:
            return 0
        if size > 1 << 20:
            say(f"uploading {files[digest].parent.parent.name}/{files[digest].name}")
        remote.upload(files[digest], f"files/{digest}")
        return size

    snapshot = existing or Snapshot(FORMAT, name, datetime.now(UTC).isoformat(), digests)
    with ThreadPoolExecutor(4) as pool:
        sent = sum(pool.map(send, files))
        if not existing:
            remote.write(f"{name}/{INDEX}", encode(snapshot))
            # A prune that began before the line above may have taken a file that was reused.
            sent += len(encode(snapshot)) + sum(pool.map(send, files))
    return Upload(snapshot, sum(path.stat().st_size for path in files.values()), sent)


def move_latest(remote: Remote, snapshot: Snapshot) -> None:
    remote.write(f"latest/{INDEX}", encode(snapshot))


def prune(remote: Remote, keep: int) -> tuple[list[str], int]:
    """Remove all but the newest snapshots and `latest`. Returns them, and the count of files."""
    snapshots, latest = list_snapshots(remote), read_snapshot(remote, "latest")
    old = [each for each in snapshots[: max(len(snapshots) - keep, 0)] if each != latest]
    released = _files_of(remote, old)
    _files_of(remote, [each for each in snapshots if each not in old])  # stop now if unreadable
    for snapshot in old:
        remote.remove(f"{snapshot.name}/{INDEX}")
    stored = remote.list("files")
    # Every folder counts, since a user may have copied a snapshot.json to a name of their own.
    kept = (read_snapshot(remote, name) for name in {*remote.list(), "latest"} - {"files"})
    used = _files_of(remote, filter(None, kept))
    unused = [
        name
        for name in stored
        if name not in used
        and (SHA256.fullmatch(name) or name.endswith(".partial"))
        and (
            name in released
            or time.time() - remote.modified(f"files/{name}").timestamp() > _ORPHAN_S
        )
    ]
    for name in unused:
        remote.remove(f"files/{name}")
    return [snapshot.name for snapshot in old], len(unused)


def _files_of(remote: Remote, snapshots: Iterable[Snapshot]) -> set[str]:
    manifests: Sequence[str] = list({d for each in snapshots for d in each.entries.values()})

    def files(digest: str) -> list[str]:
        try:
            manifest = parse_manifest(read_manifest(remote, digest), digest)
        except FormatError as error:
            raise SharkError(f"cannot tell which files are in use: {error}") from error
        return [digest, *(file.sha256 for file in manifest.files.values())]

    with ThreadPoolExecutor(8) as pool:
        return {digest for found in pool.map(files, manifests) for digest in found}
