"""A fork of this process that calls one function on request, and ends when this one does."""

import contextlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Twin(Generic[A, R]):
    _pid: int
    _requests: IO[bytes]
    _replies: IO[bytes]
    _lifeline: IO[bytes]

    @staticmethod
    def start(function: Callable[[A], R]) -> "Twin[A, R] | None":
        """None where a fork is not sound: on macOS, or with another thread of Python's."""
        if sys.platform != "linux" or threading.active_count() > 1:
            return None
        requests, replies, lifeline = _pipe(), _pipe(), _pipe()
        if pid := os.fork():
            for end in (requests[0], replies[1], lifeline[0]):
                end.close()
            return Twin(pid, requests[1], replies[0], lifeline[1])
        try:
            lifeline[1].close()
            threading.Thread(target=lambda: os._exit(len(lifeline[0].read()))).start()
            while True:
                pickle.dump(function(pickle.load(requests[0])), replies[1])
                replies[1].flush()
        finally:
            os._exit(1)

    def send(self, argument: A) -> None:
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(argument, self._requests)
            self._requests.flush()

    def receive(self) -> R | None:
        """None if it has died."""
        try:
            reply: R = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            return None
        return reply

    def stop(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        for end in (self._requests, self._replies, self._lifeline):
            with contextlib.suppress(BrokenPipeError):
                end.close()


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
