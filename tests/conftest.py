"""Fixtures that drive the real `shark` command and real IREE on tiny programs."""

import functools
import os
import shutil
import signal
import tempfile

import pytest

from shark.store.cache import Cache
from shark.toolchain import driver
from shark.toolchain.devices import Device, probe
from shark.toolchain.launch import LOCAL
from shark.toolchain.tools import Tools, compiler_files
from tests.held import importing_here  # noqa: F401
from tests.servers import bucket, gcs, s3, web  # noqa: F401
from tests.suite import Suite, needs


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    """Timings wait for all other work that shares their temporary folder, so each test has one."""
    folder = str(tmp_path_factory.mktemp("tmp"))
    monkeypatch.setenv("TMPDIR", folder)
    monkeypatch.setenv("SHARK_JOBS", "1")  # the tests themselves have the cores
    for name in ("SHARK_TANK_URL", "SHARK_UPLOAD_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", folder)


@pytest.fixture(scope="session")
def new_cache(tmp_path_factory):
    """Holds only what every case needs: the digest of the compiler's library, and the copier."""
    cache = Cache(tmp_path_factory.mktemp("cache"))
    for path in compiler_files(Tools().path("iree-compile")):
        cache.digest(path)
    driver.keep_helper("copier", Tools(), cache.root)
    return cache.root


@pytest.fixture(scope="session")
def everyones(tmp_path_factory):
    """A folder that all of pytest's workers have."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture
def suite(tmp_path, monkeypatch, new_cache, everyones):
    """Most tests would compile the same few programs, so each is compiled once for them all."""
    monkeypatch.chdir(tmp_path)
    suite = Suite(tmp_path, everyones / "modules")
    shutil.copytree(new_cache, suite.cache)
    return suite


@pytest.fixture(scope="session")
def vulkan():
    found = probe("vulkan", functools.partial(LOCAL.dump_devices, Tools()))
    needs(isinstance(found, Device), "a Vulkan device: see shark doctor")
    return found


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "server: needs a bucket's emulator or sshd")
    config.addinivalue_line("markers", "long: takes over ten seconds, and is left out of .ci/run")
    config.addinivalue_line("markers", "slow: takes seconds, for timings, deadlines or whole runs")


@pytest.hookimpl(tryfirst=True)  # before -m is applied
def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("kind") in ("gs", "s3"):
            item.add_marker("server")
