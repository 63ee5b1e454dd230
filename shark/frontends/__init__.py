"""From a row's source to an entry. Importing this package imports no framework."""

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

import shark
from shark.errors import Cause, MissingFramework, StageError
from shark.schema.case import Row
from shark.schema.source import parse_source
from shark.system import packages, process
from shark.system.journal import Journal

T = TypeVar("T")

# Raise this when a change to a frontend changes what it exports: cached entries are then rebuilt.
EXPORTER_REVISION = "1"
_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONHASHSEED": "0",
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads spin, and would disturb a timing
}


@dataclass(frozen=True)
class Framework:
    module: str  # has load(source, path) -> Model
    packages: tuple[str, ...]  # installed by the extra of the framework's name
    to_onnx: tuple[str, ...] = ()  # what its route to ONNX needs, if it has one
    converts: bool = False  # loading a source converts it, which is worth doing only once


FRAMEWORKS = {
    "torch": Framework(
        "shark.frontends.torch.sources", ("torch", "iree-turbine"), ("onnxscript", "onnxruntime")
    ),
    "onnx": Framework("shark.frontends.onnx.model", ("onnx", "onnxruntime")),
    "tf": Framework("shark.frontends.tf.model", ("tensorflow", "tf2onnx"), ("onnxruntime",)),
    "tflite": Framework(
        "shark.frontends.tflite.model",
        ("ai-edge-litert", "tosa-converter-for-tflite"),
        converts=True,
    ),
}
_SCHEME_PACKAGES = {
    "hf": ("transformers", "torch"),
    "config": ("transformers", "torch"),
    "torchvision": ("torchvision", "vision"),
    "timm": ("timm", "vision"),
}


@dataclass(frozen=True)
class Request:
    """A model, as the worker process is told of it."""

    name: str
    framework: str
    source: str
    inputs: str
    home: str
    download: str = ""  # where the hub's files are
    revision: str = ""


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str = ""
    cause: Cause = "error"
    missing_framework: bool = False


def requirements(row: Row) -> dict[str, str]:
    """The packages that import a row's model, each with the extra that installs it."""
    source = parse_source(row.source)
    needed = dict.fromkeys(FRAMEWORKS[row.framework].packages, row.framework)
    if source.scheme in _SCHEME_PACKAGES and not source.is_file:
        package, extra = _SCHEME_PACKAGES[source.scheme]
        needed[package] = extra
    if row.framework == "tflite" and "tf" in source.frameworks and source.scheme != "py":
        needed["tensorflow"] = "tf"
    return needed


def missing_packages(row: Row) -> dict[str, str]:
    return {name: extra for name, extra in requirements(row).items() if not packages.version(name)}


def require(row: Row) -> None:
    if missing := missing_packages(row):
        command = packages.install_command(*dict.fromkeys(missing.values()))
        raise MissingFramework(f"needs {' and '.join(missing)}: {command}")


def exporter(row: Row) -> dict[str, str]:
    """The versions that an entry built here would record."""
    # IREE's importer is left out: the same MLIR should go to the old compiler and the new.
    return {"shark": EXPORTER_REVISION, **packages.versions(requirements(row))}


def locate(row: Row, scratch: Path, journal: Journal, revision: str = "") -> Request:
    """Make sure that the row's source is on this machine, downloading it from the hub."""
    source = parse_source(row.source)
    request = Request(row.name, row.framework, row.source, row.inputs, str(row.home))
    if source.scheme == "file" and not (row.home / source.name).exists():
        raise StageError(f"the source {row.home / source.name} does not exist")
    if not source.hub_repo:
        return request
    request = dataclasses.replace(request, revision=revision or source.revision)
    return call("shark.frontends.hub:download", Request, scratch, journal, request)


def call(task: str, returns: type[T], scratch: Path, journal: Journal, *arguments: object) -> T:
    """Call `module:function` in a fresh process, so that a framework's crash costs one case."""
    return measured_call(task, returns, scratch, journal, *arguments)[0]


def measured_call(
    task: str, returns: type[T], scratch: Path, journal: Journal, *arguments: object
) -> tuple[T, process.Finished]:
    request, reply_file = scratch / "request.json", scratch / "reply.json"
    request.write_bytes(msgspec.json.encode(arguments, enc_hook=str))
    reply_file.unlink(missing_ok=True)
    finished = process.run(
        [sys.executable, "-m", "shark.frontends.worker", task, request, reply_file],
        journal,
        name="the framework's process",
        cwd=Path(shark.__file__).parent.parent,
        env=_ENVIRONMENT,
    )
    if not reply_file.exists():
        last = process.excerpt("\n".join(finished.stderr.splitlines()[-6:]))
        raise StageError(f"the framework's process exited with status {finished.status}\n{last}")
    reply = msgspec.json.decode(reply_file.read_bytes(), type=Reply)
    if reply.missing_framework:
        raise MissingFramework(reply.error)
    if reply.error:
        raise StageError(reply.error, reply.cause)
    return msgspec.convert(reply.value, returns), finished
