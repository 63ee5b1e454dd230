"""Fixtures that drive the real `shark` command and real IREE on tiny programs."""

import tempfile

import pytest

from tests.servers import bucket, gcs, s3, web  # noqa: F401
from tests.suite import Suite, needs


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    """Timings wait for all other work that shares their temporary folder, so each test has one."""
    folder = str(tmp_path_factory.mktemp("tmp"))
    monkeypatch.setenv("TMPDIR", folder)
    for name in ("SHARK_TANK_URL", "SHARK_UPLOAD_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", folder)


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Suite(tmp_path)


@pytest.fixture(scope="session")
def vulkan():
    from shark.toolchain.devices import probe
    from shark.toolchain.tools import Tools

    return needs(probe("vulkan", Tools()), "a Vulkan device: see shark doctor")
