"""Installed Python packages, looked at without importing them."""

import functools
from collections.abc import Iterable
from importlib import metadata


@functools.cache
def version(package: str) -> str | None:
    # TensorFlow is published under two names.
    for name in (package, "tensorflow-cpu") if package == "tensorflow" else (package,):
        for found in metadata.distributions(name=name):
            return found.version
    return None


def versions(packages: Iterable[str]) -> dict[str, str]:
    return {package: found for package in packages if (found := version(package))}


def install_command(*extras: str) -> str:
    return f"""pip install -c constraints.txt ".[{",".join(extras)}]" (in the suite's folder)"""
