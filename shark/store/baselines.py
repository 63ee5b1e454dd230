"""Models in the cache that were converted for a baseline, such as to ONNX: format 1."""

import contextlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from shark.store.cache import Cache
from shark.system.files import FormatError, decode, encode, key_of

FORMAT = 1
_NOTE = "baseline.json"


@dataclass(frozen=True)
class _BaselineNote:
    format: int
    digests: dict[str, str]


def converted(
    cache: Cache, name: str, key: object, convert: Callable[[Path], None], held: ExitStack
) -> Path:
    """The folder that `convert` fills. It is called unless the cache has one for this key."""
    item = cache.baseline_slot(name) / key_of(key)
    with cache.filling(item.parent):
        if not (cache.hold(item, held) and _is_sound(cache, item)):
            with cache.scratch() as scratch:
                convert(scratch)
                digests = {path.name: cache.digest(path) for path in scratch.glob("[!.]*")}
                (scratch / _NOTE).write_bytes(encode(_BaselineNote(FORMAT, digests)))
                cache.commit(scratch, item, held)
    return item


def _is_sound(cache: Cache, item: Path) -> bool:
    with contextlib.suppress(FileNotFoundError, FormatError):
        note = decode((item / _NOTE).read_bytes(), _BaselineNote, FORMAT, str(item))
        return all(cache.digest(item / name) == digest for name, digest in note.digests.items())
    return False
