"""Installed Python packages, looked at without importing them."""

import functools
from collections.abc import Iterable
from importlib import metadata

# Builds of one package, which are published under several names.
_OTHER_NAMES = {
    "tensorflow": ("tensorflow-cpu",),
    "onnxruntime": ("onnxruntime-gpu", "onnxruntime-migraphx", "onnxruntime-openvino"),
}


@functools.cache
def version(package: str) -> str | None:
    for name in (package, *_OTHER_NAMES.get(package, ())):
        for found in metadata.distributions(name=name):
            return found.version
    return None


def versions(packages: Iterable[str]) -> dict[str, str]:
    return {package: found for package in packages if (found := version(package))}


def install_command(*extras: str) -> str:
    return f"""pip install -c constraints.txt ".[{",".join(extras)}]" (in the suite's folder)"""
