"""Processes forked from a server, which has already loaded what they need.

A server runs none of the work itself, so nothing that one fork does can reach the next. It can
also fork a further server, which loads more. A fork is sound only in a process with one thread,
since the locks of any others stay held for ever, so a server with more refuses to serve.
"""

import contextlib
import gc
import importlib
import os
import pkgutil
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from shark.system import children
from shark.system.children import Ended, Starter
from shark.system.journal import Journal

SUPPORTED = sys.platform == "linux"  # macOS's own libraries do not survive a fork
_READY = b"ready"
_MESSAGE_BYTES = 1 << 17
_PAUSE_MS = 50


@dataclass(frozen=True)
class _Order:
    """It comes with a socket to answer on, and for a fork that works, with its three streams."""

    words: Sequence[str]
    group: int
    serves: bool = False  # the words are then a `module:function` to call first, and its arguments
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable


class Server:
    """It ends when it is closed or forgotten, or with this process. Threads may share it."""

    def __init__(self) -> None:
        held = contextlib.ExitStack()
        self._socket, self._theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._group = held.enter_context(children.new_group())
        self._held, self._closed = held, False
        self._release = weakref.finalize(self, _release, held, self._socket, os.getpid())
        self._further: dict[tuple[str, ...], Server] = {}
        self._lock = threading.Lock()

    @staticmethod
    def start(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> "Server":
        """The command must call `serve`."""
        server = Server()
        with server._theirs as orders, Path(os.devnull).open("wb") as quiet:
            streams = [orders.fileno(), quiet.fileno(), quiet.fileno()]
            child = children.spawning(argv, cwd, env)(server._group, streams)
        server._held.callback(child.wait)
        server._held.callback(children.kill_group, server._group)
        return server

    def loading(self, function: str, *arguments: str) -> "Server":
        """A further server, which first makes this call. It is started once, and not waited for."""
        words = (function, *arguments)
        with self._lock:
            self._further = {key: x for key, x in self._further.items() if not x.has_ended}
            if words not in self._further:
                server = self._further[words] = Server()
                with server._theirs as orders, contextlib.suppress(OSError):
                    self._send(_Order(words, server._group, serves=True), [orders.fileno()])
            return self._further[words]

    def ready(self, journal: Journal, name: str = "the framework's process") -> bool:
        """Wait while it loads, within the stage's deadline. False if it cannot serve."""
        start = time.perf_counter()
        while not (events := self._events(_PAUSE_MS)):
            children.check_cancelled()
            journal.report()
            if time.perf_counter() - start > journal.time_left:
                self.close()
                raise journal.timed_out(name)
        journal.time_left -= time.perf_counter() - start
        return not events & select.POLLHUP

    @property
    def has_ended(self) -> bool:
        """Whether another is worth starting. One that failed to load would only fail again."""
        if self._closed or not self._events(0) & select.POLLHUP:
            return self._closed
        try:
            return self._socket.recv(len(_READY), socket.MSG_PEEK) == _READY
        except ConnectionResetError:  # it left an order unread
            return True

    def close(self) -> None:
        """Forks that it has made go on."""
        self._closed = True
        children.kill_group(self._group)

    def forking(self, words: Sequence[str], env: Mapping[str, str | None]) -> Starter:
        """For `process.run`. In the fork, `serve` returns the words, and `env` has been applied."""

        def start(group: int, streams: Sequence[int]) -> _Fork:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self._send(_Order(words, group, env=env), [theirs.fileno(), *streams])
            if not (pid := ours.recv(_MESSAGE_BYTES)):
                ours.close()
                raise OSError(0, "the process that it was to be forked from could not fork")
            return _Fork(int(pid), ours)

        return start

    def _send(self, order: _Order, descriptors: list[int]) -> None:
        socket.send_fds(self._socket, [msgspec.json.encode(order)], descriptors)

    def _events(self, milliseconds: int) -> int:
        """Its one word is left unread, so that each thread sees it."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return sum(events for _, events in poll.poll(milliseconds))


def _release(held: contextlib.ExitStack, orders: socket.socket, owner: int) -> None:
    if os.getpid() == owner:
        orders.close()
        held.close()


@dataclass(frozen=True)
class _Fork:
    pid: int
    _channel: socket.socket

    def reap(self) -> Ended:
        with self._channel:
            said = self._channel.recv(_MESSAGE_BYTES)
        # Its parent is in its group, and is killed with it.
        return msgspec.json.decode(said, type=Ended) if said else Ended(-signal.SIGKILL)

    def wait(self) -> None:
        if self._channel.fileno() >= 0:
            self.reap()


def serve(function: str, *arguments: str) -> Sequence[str]:
    """Make the call, and then take orders on standard input. Returns only in a fork."""
    orders = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _load(orders, function, *arguments)
    while True:
        try:
            message, descriptors, _, _ = socket.recv_fds(orders, _MESSAGE_BYTES, 4)
        except ConnectionResetError:
            message = b""
        if not message:
            os._exit(0)  # unloading a framework takes seconds
        if os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        order = msgspec.json.decode(message, type=_Order)
        os.setpgid(0, order.group)
        orders.close()
        orders = socket.socket(fileno=descriptors[0])
        orders.set_inheritable(False)
        if not order.serves:
            _become_worker(order, orders, descriptors[1:])
            return order.words
        _load(orders, *order.words)


def _load(orders: socket.socket, function: str, *arguments: str) -> None:
    gc.disable()
    pkgutil.resolve_name(function)(*arguments)
    gc.freeze()  # a search for garbage would copy every page into each fork
    gc.enable()
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        os._exit(0)
    sys.stdout.flush()
    sys.stderr.flush()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # its children need no reaping
    orders.send(_READY)


def _become_worker(order: _Order, channel: socket.socket, streams: Sequence[int]) -> None:
    """Fork again, so that there is a parent to tell how the worker ended."""
    if worker := os.fork():
        for descriptor in streams:
            os.close(descriptor)
        try:
            channel.send(str(worker).encode())
            channel.send(msgspec.json.encode(children.reap(worker)))
        except OSError:  # nobody waits for it any more
            children.kill_group(order.group)
        os._exit(0)
    channel.close()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for name, value in order.env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    tempfile.tempdir = None
    importlib.invalidate_caches()
