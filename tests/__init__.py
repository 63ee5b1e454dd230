"""Tests of the harness itself, in the layout of shark/."""

import os

# Cloud clients probe a metadata address even when anonymous. Point them at a closed loopback port
# before any is made.
os.environ.update(
    NO_GCE_CHECK="true",
    ORT_DISABLE_TELEMETRY="1",
    GCE_METADATA_HOST="127.0.0.1:1",
    GCE_METADATA_IP="127.0.0.1:1",
    GCE_METADATA_ROOT="127.0.0.1:1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:1",
)
for name in ("SHARK_TANK_URL", "SHARK_UPLOAD_URL", "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(name, None)
# The tests start hundreds of interpreters, and each would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
