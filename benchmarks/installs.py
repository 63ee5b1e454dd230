"""Resolve what `make test` installs, for each system and Python that the README names. Needs uv."""

import os
import re
import subprocess
import sys

from benchmarks import CATALOGUE
from shark.text import table

SYSTEMS = ("x86_64-manylinux_2_39", "aarch64-manylinux_2_39", "aarch64-apple-darwin")
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
FRAMEWORKS = ("torch", "onnxruntime", "jaxlib", "tensorflow", "tosa-converter-for-tflite")


def resolved(system, python):
    """With wheels alone for whatever has compiled code."""
    argv = ["uv", "pip", "compile", "pyproject.toml", "--constraints=constraints.txt", "--quiet"]
    argv += [f"--extra={x}" for x in ("torch", "onnx", "tf", "tflite", "jax", "gcs", "s3", "dev")]
    argv += [f"--python-platform={system}", f"--python-version={python}", "--only-binary=:all:"]
    argv += ["--no-binary=gcp-storage-emulator"]
    env = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0"}
    ran = subprocess.run(argv, cwd=CATALOGUE.parent, env=env, capture_output=True, text=True)
    if ran.returncode:
        print(system, python, ran.stderr, file=sys.stderr)
        return "FAILS"
    absent = [x for x in FRAMEWORKS if not re.search(rf"^{x}(-cpu)?==", ran.stdout, re.MULTILINE)]
    return f"without {', '.join(absent)}" if absent else "all"


if __name__ == "__main__":
    rows = [[system, *(resolved(system, python) for python in PYTHONS)] for system in SYSTEMS]
    print(table([["system", *PYTHONS], *rows], markdown=True))
    sys.exit(any("FAILS" in row for row in rows))
