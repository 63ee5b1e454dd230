"""Fixtures that drive the real `shark` command and real IREE on tiny programs."""

import os
import tempfile

import pytest

# Cloud clients probe a metadata address even when anonymous. Point them at a closed loopback port
# before any is made.
os.environ.update(
    NO_GCE_CHECK="true",
    GCE_METADATA_HOST="127.0.0.1:1",
    GCE_METADATA_IP="127.0.0.1:1",
    GCE_METADATA_ROOT="127.0.0.1:1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:1",
)
for name in ("SHARK_TANK_URL", "SHARK_UPLOAD_URL", "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(name, None)

from tests.servers import bucket, gcs, s3, web  # noqa: E402, F401
from tests.suite import Suite, needs  # noqa: E402


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    """Timings wait for all other work that shares their temporary folder, so each test has one."""
    folder = str(tmp_path_factory.mktemp("tmp"))
    monkeypatch.setenv("TMPDIR", folder)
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
