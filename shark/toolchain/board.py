"""Starting IREE's tools on another machine, over ssh. `board.sh` is that machine's side."""

import dataclasses
import functools
import math
import re
import shlex
import shutil
import tarfile
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from shark.errors import StageError
from shark.system import machine, process, ssh
from shark.system.journal import Journal
from shark.system.log import Waypoint, log
from shark.text import excerpt, scaled
from shark.toolchain.launch import Facts, Launch, Runner
from shark.toolchain.tools import Tools

_OPENING, _CLOSING = "shark: the tool starts", "shark: the tool has ended"
_HAS, _OUTPUTS = b"\n@has\n", b"\n@outputs\n"  # a login script may print before these
_PINGS = 6  # within the silence that the board allows
_BLOCK = 4096
_FAMILY = re.compile(r"(?P<arm>aarch64|arm)|(?P<x86>x86|i\d86)|(?P<riscv>riscv)|")


@dataclass(frozen=True, kw_only=True)
class Board(Runner):
    """`runtime` is a folder here, whose tools are sent as any file is."""

    address: ssh.Address
    architecture: str  # that the modules are compiled for
    own_runtime: str = ""  # a folder on the board. Its tools come first
    digest: Callable[[Path], str] = field(compare=False)

    @property
    def remote(self) -> bool:
        return True

    @property
    def untimed(self) -> str:
        own = str(self.describe()["system"]).rpartition(" ")[2]
        if _family(own) == _family(self.architecture):
            return ""
        return f"{self.address.name} is {own}, so {self.architecture} is emulated there"

    def launch(self) -> "Visit":
        return Visit(self)

    def find_own(self, name: str) -> Path | None:
        paths = map(Path, _facts(self.address, self.own_runtime).get("tool", ()))
        return {path.name: path for path in paths}.get(name)

    def find(self, tools: Tools, name: str) -> Path | None:
        return self.find_own(name) if self._has_tools else super().find(tools, name)

    def path(self, tools: Tools, name: str) -> Path:
        if self._has_tools and not self.find_own(name):
            where = f"{self.own_runtime} on {self.address.name}"
            raise StageError(f"runtime_dir: {where} has no {name}", "setup")
        return super().path(tools, name)

    @property
    def _has_tools(self) -> bool:
        return bool(self.own_runtime) and not self.runtime

    def describe(self) -> Facts:
        facts = _facts(self.address, self.own_runtime)
        system, model = facts["system"][0], facts["model"][0]
        cpu = machine.name_of(machine.parse_cpuinfo(facts[""][0]), system.rpartition(" ")[2])
        return {
            "host": self.address.name,
            "system": system,
            "cpu": f"{model or cpu} at {self.address.name}",
            "cores": int(facts["cores"][0]),
            "memory_bytes": int(facts["memory_k"][0]) << 10,
        }


class Visit(Launch):
    """The tool runs in a folder of its own there, and its files are named from that."""

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._board, self._address = board, board.address
        self._id = uuid.uuid4().hex
        self._read: dict[str, Path] = {}  # by their names on the board
        self._written: dict[str, Path] = {}  # likewise

    def program(self, path: Path) -> Path:
        return path if self._board.find_own(path.name) == path else self.reads(path)

    def reads(self, path: Path) -> Path:
        suffix = re.sub(r"[^\w.]", "", path.suffix, flags=re.ASCII)  # tools tell formats by it
        name = f"{self._board.digest(path)[:32]}-{path.stat().st_size}{suffix}"
        self._read[name] = path
        return Path("../../files", name)

    def writes(self, path: Path) -> Path:
        self._written[path.name] = path
        return Path(path.name)

    def run(
        self,
        argv: Sequence[str],
        journal: Journal,
        name: str,
        heartbeat: process.Heartbeat | None = None,
        timed: bool = False,
    ) -> process.Finished:
        """The deadline is the tool's alone: waiting for the board and moving files are apart."""
        name, before = f"{name} on {self._address.name}", len(journal.commands)
        heartbeat = heartbeat or process.Heartbeat()
        try:
            with tempfile.TemporaryDirectory(dir=self._board.cache) as folder:
                reply = Path(folder, "reply")
                finished = self._request(argv, journal, name, heartbeat, timed, reply)
                if (present := _after(_HAS, reply)) is not None:
                    self._send(reply.read_bytes()[present:].decode().split(), journal)
                    finished = self._request(argv, journal, name, heartbeat, timed, reply)
                if not heartbeat.closed or (start := _after(_OUTPUTS, reply)) is None:
                    said = excerpt(finished.stderr) or "files that were sent have gone"
                    raise StageError(f"{name} could not start: {said}", "machine")
                return self._unpack(reply, start, finished, Path(folder))
        except StageError as error:
            if error.cause == "timeout":  # as a pulled cable looks, under a short deadline
                _ask(self._address, ":")
            raise
        finally:
            journal.commands[before:] = [self._to_paste(argv)]

    def _request(
        self,
        argv: Sequence[str],
        journal: Journal,
        name: str,
        heartbeat: process.Heartbeat,
        timed: bool,
        reply: Path,
    ) -> process.Finished:
        def ping(stdin: IO[bytes], ended: threading.Event) -> None:
            while not ended.wait(ssh.SILENCE_S / _PINGS):
                stdin.write(b"\n")
                stdin.flush()

        def waiting() -> Waypoint | None:
            return None if heartbeat.opened else Waypoint("waiting for a turn on the board", 1, 2)

        heartbeat.opening, heartbeat.closing = f"{_OPENING}\n", f"{_CLOSING}\n"
        run = ["run", "-x" if timed else "-s", _OPENING, _CLOSING, *argv]
        script = self._script(["require", "\n".join(self._read)], run)
        with journal.following(waiting):
            return ssh.run(
                self._address,
                script,
                journal,
                name=name,
                then=ping,
                stdout=reply,
                heartbeat=heartbeat,
            )

    def _send(self, present: Sequence[str], journal: Journal) -> None:
        board, limit = self._address.name, self._address.limit
        if (needed := _on_disk(self._read)) > limit:
            problem = f"its files take {scaled(needed, 'B')}, and {board} is to keep"
            advice = [f"end the runner's URL with ?limit={math.ceil(needed / 1e9)}G"]
            raise StageError(f"{problem} {scaled(limit, 'B')}", "machine", advice=advice)
        absent = {name: self._read[name] for name in self._read.keys() - present}

        def pack(stdin: IO[bytes], _: threading.Event) -> None:
            with tarfile.open(fileobj=stdin, mode="w|", format=tarfile.GNU_FORMAT) as archive:
                for name, path in absent.items():
                    member = tarfile.TarInfo(name)
                    member.size, member.mode = path.stat().st_size, 0o500
                    with path.open("rb") as file:
                        archive.addfile(member, file)

        if (size := _on_disk(absent)) > 50 << 20:
            log.info(f"{journal.label}: sending {scaled(size, 'B')} to {board}")
        script = self._script(["receive", str(size >> 10), str(limit >> 10)])
        name = f"sending files to {board}"
        finished = ssh.run(self._address, script, Journal(name), name=name, then=pack)
        if finished.status:
            raise StageError(f"{name} failed: {excerpt(finished.stderr)}", "machine")

    def _unpack(
        self, reply: Path, start: int, finished: process.Finished, folder: Path
    ) -> process.Finished:
        """Only the files that were asked for are taken, and each goes where we say."""
        stdout, peak, clock = folder / "stdout", folder / "peak", folder / "clock"
        wanted = {**self._written, "stdout": stdout, "peak": peak, "clock": clock}
        with reply.open("rb") as file:
            file.seek(start)
            with tarfile.open(fileobj=file, mode="r|") as archive:
                for member in archive:
                    path = wanted.get(member.name.removeprefix("./"))
                    if path and member.isfile() and (content := archive.extractfile(member)):
                        with path.open("wb") as target:
                            shutil.copyfileobj(content, target)
        kibibytes = peak.read_text().strip()
        began, ended = map(float, clock.read_text().split() or (0, 0))  # empty on a full disk
        return dataclasses.replace(
            finished,
            stdout=stdout.read_text(errors="replace"),
            peak_bytes=int(kibibytes) << 10 if kibibytes else None,
            pressing_cap="",
            seconds=ended - began,
        )

    def _script(self, *calls: Sequence[str]) -> str:
        return _script(["enter", self._address.folder, self._id], *calls)

    def _to_paste(self, argv: Sequence[str]) -> str:
        folder = f"{self._address.folder}/shark-board-1/by-hand/out"
        there = f"mkdir -p {shlex.quote(folder)} && cd {shlex.quote(folder)} && {shlex.join(argv)}"
        return shlex.join(["ssh", *self._address.words, there])


def _script(*calls: Sequence[str]) -> str:
    functions = Path(__file__).with_name("board.sh").read_text(encoding="utf-8")
    return "\n".join([f"SILENCE_S={ssh.SILENCE_S}", functions, *map(shlex.join, calls)])


def _ask(address: ssh.Address, script: str) -> process.Finished:
    try:
        return ssh.run(address, script, Journal(timeout=120), name=f"ssh {address.name}")
    except StageError as error:
        raise StageError(str(error), "machine", log=error.log) from error


@functools.cache
def _facts(address: ssh.Address, runtime: str) -> dict[str, list[str]]:
    """By the name after each line's @. The empty name has all of the text."""
    finished = _ask(address, _script(["facts", runtime.removeprefix("~/")]))
    facts = {"": [finished.stdout]}
    for key, value in re.findall(r"^@(\w+) (.*)", finished.stdout, re.MULTILINE):
        facts.setdefault(key, []).append(value)
    if "lacks" in facts:
        raise StageError(f"{address.name} needs {', '.join(facts['lacks'])}", "machine")
    if "memory_k" not in facts:
        said = excerpt(finished.stderr)
        raise StageError(f"{address.name} does not answer as Linux does: {said}", "machine")
    return facts


def _after(marker: bytes, file: Path) -> int | None:
    """The place after the reply's first line of ours, if that is the marker."""
    with file.open("rb") as opened:
        head = opened.read(1 << 16)
    first = re.search(b"|".join([_HAS, _OUTPUTS]), head)
    return first.end() if first and first[0] == marker else None


def _on_disk(files: Mapping[str, Path]) -> int:
    return sum(math.ceil(path.stat().st_size / _BLOCK) * _BLOCK for path in files.values())


def _family(architecture: str) -> str:
    found = _FAMILY.match(architecture)
    return (found and found.lastgroup) or architecture
