"""A board that is this machine behind a real sshd on loopback, and Arm's tools under QEMU."""

import contextlib
import getpass
import os
import platform
import shlex
import shutil
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from shark.errors import StageError
from shark.settings import Settings
from shark.store import releases
from shark.toolchain import launch
from shark.toolchain.tools import Tools
from tests.servers import free_port, listening
from tests.suite import needs, wait_for


@pytest.fixture(scope="session")
def arm_runtime(tmp_path_factory):
    """The folder of the wheel that the suite fetches, and the words that start its tools."""
    try:
        prefix, _ = launch.qemu("aarch64-unknown-linux-gnu", "cortex-a76", "")
    except StageError as error:
        needs(False, str(error))
    settings = Settings(local_tank_cache=tmp_path_factory.getbasetemp() / "arm")
    return releases.runtime_for(
        "aarch64", Tools().package_version("iree-compile"), settings
    ), prefix


@pytest.fixture
def arm(suite, arm_runtime):
    """The suite's cache has that wheel already."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 machine")
    folder = arm_runtime[0]
    shutil.copytree(folder, suite.cache / "releases" / folder.name, copy_function=os.link)
    return arm_runtime


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


@contextlib.contextmanager
def serve_ssh(key):
    """Yields its port. `key` is both the host's and the only user's."""
    sshd = needs(shutil.which("sshd", path="/usr/sbin:/usr/local/sbin"), "sshd")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # as root, sshd insists on it
    port = free_port()
    chosen = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={key}.pub", "PidFile=none"]
    chosen += ["StrictModes=no", "UsePAM=no", "PasswordAuthentication=no"]
    chosen.append(f"SetEnv=HOME={key.parent}")  # the user's own login scripts may take seconds
    command = [sshd, "-D", "-f", os.devnull, "-h", key, *(f"-o{x}" for x in chosen)]
    with subprocess.Popen(command) as server:
        try:
            wait_for(lambda: listening(port))
            yield port
        finally:
            server.kill()


class Cable:
    """Passes connections on to a port, counts the bytes that go there, and can be cut."""

    def __init__(self, target):
        self._listener, self._target = socket.create_server(("127.0.0.1", 0)), target
        self.port, self.sent, self._ends = self._listener.getsockname()[1], 0, []
        self.silent = False  # nothing passes, and neither end is told
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._ends:
            with contextlib.suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                self._ends += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, target, counted):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.sent += len(data) * counted
                if not self.silent:
                    target.sendall(data)
            if not self.silent:
                target.shutdown(socket.SHUT_WR)


@dataclass
class Board:
    suite: object
    cable: Cable
    folder: Path  # its name is text that a shell would take for more

    @property
    def files(self):
        return list(self.folder.glob("shark-board-1/files/*"))

    def define(self, device="cpu", query="", **keys):
        """The device `pi` in devices.toml."""
        folder = str(self.folder).replace(" ", "%20")
        keys = {"device": device, "runner": f"ssh://Pi:{self.cable.port}{folder}{query}", **keys}
        lines = (f'{key} = "{value}"' for key, value in keys.items())
        (self.suite.root / "devices.toml").write_text("\n".join(["[pi]", *lines]))

    def install(self, script, tools=None, prefix=()):
        """Tools of the board's own, for `runtime_dir`: scripts, in which `real` starts the tool."""
        (folder := self.suite.root / "installed").mkdir(exist_ok=True)
        for name in (launch.TOOL, launch.BENCHMARK_TOOL, "iree-cpuinfo"):
            words = shlex.join([*prefix, str(Tools(tools).path(name))])
            lines = ["#!/bin/sh", f'real() {{ {words} "$@"; }}']
            lines += [f'case "$*" in *--module*) {script};; esac', f'exec {words} "$@"']
            (folder / name).write_text("\n".join(lines))
            (folder / name).chmod(0o755)
        return folder


@pytest.fixture
def board(suite, monkeypatch):
    """`ssh` is the system's, with a configuration and known hosts in place of the user's own."""
    key, bin_folder = make_key(suite.root / "key"), suite.root / "bin"
    (suite.root / "known_hosts").write_text(f"pi {key.with_suffix('.pub').read_text()}")
    lines = ["Host Pi", "HostName 127.0.0.1", "HostKeyAlias pi", f"User {getpass.getuser()}"]
    lines += [f"IdentityFile {key}", f"UserKnownHostsFile {suite.root}/known_hosts"]
    (suite.root / "ssh_config").write_text("\n".join(lines))
    (suite.root / ".bashrc").write_text("echo Welcome; echo 'to the board' >&2\n")
    bin_folder.mkdir()
    ssh = needs(shutil.which("ssh"), "ssh")
    (bin_folder / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F "{suite.root}/ssh_config" "$@"')
    (bin_folder / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{bin_folder}:{os.environ['PATH']}")
    with serve_ssh(key) as port, contextlib.closing(Cable(port)) as cable:
        made = Board(suite, cable, suite.root / "it's $(a board)")
        made.define()
        yield made
