"""Running a shell script on another machine, with the system's ssh and the user's configuration."""

import argparse
import atexit
import functools
import os
import re
import shlex
import tempfile
import threading
import urllib.parse
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shark.errors import StageError, UsageError
from shark.schema import values
from shark.system import process
from shark.system.journal import Journal
from shark.text import excerpt

FORM = "ssh://[USER@]HOST[:PORT][/FOLDER][?limit=SIZE&python=PROGRAM]"
_NAME = re.compile(r"[\w:][\w.:%+@-]*")  # no option of ssh's, and no text for a ProxyCommand
# Nobody is there to answer a prompt, and a connection that falls silent has to end.
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveCountMax=3",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ControlPersist=no",
)
SILENCE_S = 30  # after which each end takes the connection for lost
_SSH_FAILED = 255
_opening = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Address:
    host: str
    user: str = ""
    port: int | None = None
    folder: str = ".cache"  # one that is not absolute is in the user's home
    limit: int = 4 * 10**9  # of the bytes that are kept there
    python: str = "python3"  # for a baseline

    @property
    def name(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def words(self) -> list[str]:
        """As they follow `ssh`."""
        port = ["-p", str(self.port)] if self.port else []
        return [*port, f"{self.user}@{self.host}" if self.user else self.host]


def parse_url(text: str) -> Address:
    """Raises UsageError, which does not repeat the text, as that may hold a password."""
    try:
        url = urllib.parse.urlsplit(text)
        port, query = url.port, dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
        limit = values.size(query.pop("limit")) if "limit" in query else Address.limit
    except (ValueError, argparse.ArgumentTypeError) as error:
        raise UsageError(f"its port or its options are wrong; it must be {FORM}") from error
    if url.password is not None:
        raise UsageError("it must hold no password: ssh uses your keys")
    # `url.hostname` is in lower case, and a Host of the user's configuration may not be.
    host = re.sub(r":\d*$", "", url.netloc.rpartition("@")[2]).strip("[]")
    user, python = urllib.parse.unquote(url.username or ""), query.pop("python", Address.python)
    if query or url.fragment or not all(map(_NAME.fullmatch, [host, user or "none"])):
        raise UsageError(f"it must be {FORM}")
    folder = re.sub(r"^/~(/|$)", "./", urllib.parse.unquote(url.path.rstrip("/")))
    return Address(
        host=host, user=user, port=port, folder=folder or Address.folder, limit=limit, python=python
    )


def run(
    address: Address,
    script: str,
    journal: Journal,
    *,
    name: str,
    then: Callable[[IO[bytes], threading.Event], None] | None = None,
    stdout: Path | None = None,
    heartbeat: process.Heartbeat | None = None,
) -> process.Finished:
    """As `process.run`. `then` writes the script's standard input.

    The script goes by standard input too, so no login shell, of whatever kind, reads a word of it.
    """
    text = os.fsencode(f"{{\n{script}\n}}")  # of half of which nothing is run

    def feed(stdin: IO[bytes], ended: threading.Event) -> None:
        stdin.write(text)
        stdin.flush()
        if then:
            then(stdin, ended)

    command = f"""sh -c 'eval "$(dd bs=1 count={len(text)} 2>/dev/null)"'"""
    with _opening:
        argv = _command(address, _shared_connection(address), "no", command)
    finished = process.run(argv, journal, name=name, stdout=stdout, heartbeat=heartbeat, feed=feed)
    if finished.status == _SSH_FAILED:
        said = excerpt("\n".join(finished.stderr.splitlines()[-2:])) or "it was closed"
        problem = f"the connection to {address.name} failed: {said}"
        raise StageError(problem, "machine", log=finished.log)
    return finished


def _command(address: Address, socket: str, master: str, command: str) -> list[str]:
    options = [*_OPTIONS, f"ServerAliveInterval={SILENCE_S // 3}"]
    options += [f"ControlMaster={master}", f"ControlPath={socket}"]
    return ["ssh", "-T", *(f"-o{each}" for each in options), *address.words, command]


@functools.cache
def _shared_connection(address: Address) -> str:
    """The socket of a connection that lasts as long as this process: a login takes long.

    If that connection drops, ssh makes one for each command.
    """
    with ExitStack() as held:
        # A socket's path may have about 100 characters, which a user's TMPDIR can use up.
        folder = held.enter_context(tempfile.TemporaryDirectory(prefix="shark-ssh-", dir="/tmp"))
        argv = _command(address, socket := f"{folder}/socket", "yes", "cat")
        try:
            server = held.enter_context(process.serving(argv, Path(folder)))
        except FileNotFoundError:
            missing = "ssh is not installed: sudo apt-get install openssh-client"
            raise StageError(missing, "machine") from None
        if not server.ask(b"", 60):
            problem = f"cannot log in to {address.name}: {server.last_words()}"
            login = shlex.join(["ssh", *address.words])
            raise StageError(problem, "machine", advice=[f"this must work unprompted: {login}"])
        atexit.register(held.pop_all().close)
    return socket
