"""One writer at a time for a store's shared files, across processes and machines.

Conditional writes are not relied on, since a server that ignores them does so silently.
"""

import contextlib
import itertools
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from shark.store.remote import Denied, Remote, Unreachable
from shark.system.files import encode, locked

FORMAT = 1
LEASE_S = 60.0  # a ticket that is not renewed for this long is a dead writer's
_PATIENCE_S = 3600
_FOLDER_LOCK, _TICKETS, _WEB_TICKET = ".lock", "locks", "lock.json"


def exclusive(remote: Remote) -> AbstractContextManager[Callable[[], None]]:
    """Hold the store's lock. Call what it gives before each write, which raises on a lapse."""
    return _flock(remote) if remote.is_local else _lease(remote)


@contextmanager
def _flock(remote: Remote) -> Iterator[Callable[[], None]]:
    path = Path(remote.label, _FOLDER_LOCK)
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(path))
        except OSError as error:
            raise Unreachable(f"cannot lock {path}: {error.strerror}") from error
        with contextlib.suppress(OSError):  # whoever else may write to the folder must open it too
            path.chmod(0o666)
        yield lambda: None


@contextmanager
def _lease(remote: Remote) -> Iterator[Callable[[], None]]:
    ticket, done = _Ticket(remote), threading.Event()

    def keep_alive() -> None:
        while not done.wait(LEASE_S / 6) and not ticket.has_lapsed():
            with contextlib.suppress(Unreachable):
                ticket.renew()

    def confirm() -> None:
        if ticket.has_lapsed():
            raise Unreachable(f"the lock on {remote.label} could not be kept alive; run again")

    renewer = threading.Thread(target=keep_alive, daemon=True)
    try:
        (_wait_on_web if remote.is_web else _wait_in_bucket)(remote, ticket)
    except BaseException:
        if not remote.is_web:  # there, the one file may be another writer's by now
            with contextlib.suppress(Unreachable):
                ticket.withdraw()
        raise
    renewer.start()
    try:
        yield confirm
    finally:
        done.set()
        renewer.join()
        if not (remote.is_web and ticket.has_lapsed()):
            with contextlib.suppress(Unreachable):  # it then expires
                ticket.withdraw()


class _Ticket:
    """The file that says that this process is writing. An empty one says nothing."""

    def __init__(self, remote: Remote) -> None:
        self._remote, self._holder, self._beats = remote, uuid.uuid4().hex, itertools.count()
        self.name = _WEB_TICKET if remote.is_web else f"{_TICKETS}/{self._holder}.json"
        self._written = 0.0  # by the wall clock, which also counts while the machine sleeps

    def write(self) -> bytes:
        self._written = time.time()
        return self._beat()

    def renew(self) -> None:
        started = time.time()
        self._beat()
        if not self.has_lapsed():
            self._written = started

    def has_lapsed(self) -> bool:
        """At half the lease, which leaves the other half for a write that is on its way."""
        return time.time() - self._written > LEASE_S / 2

    def withdraw(self) -> None:
        if self._written:
            self._written = 0.0
            _cancel(self._remote, self.name)

    def _beat(self) -> bytes:
        data = encode({"format": FORMAT, "holder": self._holder, "beat": next(self._beats)})
        self._remote.write(self.name, data)
        return data


def _wait_in_bucket(remote: Remote, ticket: _Ticket) -> None:
    """Write a ticket and then list them. Of two writers, the later to list sees the other's."""
    first_seen: dict[object, float] = {}

    def others() -> bool:
        found = False
        for name, (size, checksum) in remote.fingerprints(_TICKETS).items():
            path = f"{_TICKETS}/{name}"
            if size and path != ticket.name:
                found = True
                if _has_expired((name, checksum), first_seen):
                    _cancel(remote, path)
        return found

    for attempt in _attempts(remote):
        if attempt and others():
            continue
        ticket.write()
        if not others():
            return
        ticket.withdraw()


def _wait_on_web(remote: Remote, ticket: _Ticket) -> None:
    """Fischer's lock, for want of listings: write, outwait any rival's write, and read back."""
    first_seen: dict[object, float] = {}
    for _ in _attempts(remote):
        started = time.monotonic()
        holder = remote.read(ticket.name, 1 << 16)
        if holder and not _has_expired(holder, first_seen):
            continue
        mine = ticket.write()
        time.sleep(min(0.25 + 4 * (time.monotonic() - started), LEASE_S / 6))
        holder = remote.read(ticket.name, 1 << 16)
        if holder == mine:
            return
        if holder is None:
            raise Unreachable(f"{remote.label} accepted {ticket.name}, but does not serve it")


def _attempts(remote: Remote) -> Iterator[int]:
    """Counts from 0, with random pauses that grow."""
    deadline = time.monotonic() + _PATIENCE_S
    for attempt in itertools.count():
        yield attempt
        if time.monotonic() > deadline:
            raise Unreachable(f"other writers have kept {remote.label} locked for an hour")
        time.sleep(random.uniform(0, min(0.2 * (attempt + 1), 3)))


def _has_expired(state: object, first_seen: dict[object, float]) -> bool:
    """Timed by watching, since two machines' clocks need not agree."""
    now = time.monotonic()
    return now - first_seen.setdefault(state, now) > LEASE_S


def _cancel(remote: Remote, name: str) -> None:
    if not remote.is_web:
        with contextlib.suppress(Denied):  # a writer need not be allowed to delete
            remote.remove(name)
            return
    remote.write(name, b"")
