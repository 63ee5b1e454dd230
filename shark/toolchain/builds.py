"""Builds as users give them: by options, as a side of a comparison, or in a saved file."""

import dataclasses
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema import cells
from shark.schema.case import Build
from shark.schema.names import DEVICES, device_kind
from shark.schema.values import RELEASE
from shark.settings import Settings
from shark.system.files import FormatError, decode, encode
from shark.toolchain.named_devices import file_beside, no_such_device, read_devices

FORMAT = 1


@dataclass(frozen=True)
class _SavedFlags:
    """What `shark tune --save` writes, for --model_config_path."""

    device: str
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    format: int = FORMAT


def builds_of(settings: Settings) -> list[Build]:
    """One for each device that the options select."""
    named = read_devices(settings.models)
    builds = [_with_options(_device(each, named), settings) for each in settings.devices]
    if settings.model_config_path:
        builds = _with_file(builds, settings.model_config_path)
    if settings.run_flags is not None:
        builds = [dataclasses.replace(each, run_flags=settings.run_flags) for each in builds]
    return builds


def device_names(settings: Settings) -> list[str]:
    """All that --device takes, other than URIs."""
    return [*DEVICES, *read_devices(settings.models)]


def build_named(device: str, settings: Settings) -> Build:
    """A device as it is defined, with the run's IREE and none of its other options."""
    build = _device(device, read_devices(settings.models))
    return dataclasses.replace(build, iree=build.iree or settings.iree_dir)


def _device(device: str, named: Mapping[str, Build]) -> Build:
    if device in named:
        return named[device]
    if device_kind(device) not in DEVICES:
        raise UsageError(f"--device: {no_such_device(device, named)}")
    return Build(device=device)


def _with_options(build: Build, settings: Settings) -> Build:
    iree = settings.iree_dir or build.iree
    if isinstance(iree, Path) and build.iree == iree and not iree.is_dir():
        where = f"{file_beside(settings.models)}: [{build.name}] iree_dir"
        raise UsageError(f"{where}: {iree} is no folder; allowed: a folder, or a release's number")
    return dataclasses.replace(
        build,
        target=dict(settings.device_target).get(build.column, build.target),
        iree=iree,
        runner="" if settings.compile_only else build.runner,
        added_flags=("nhcw-nhwc",) if settings.enable_conv_transform else (),
    )


def with_side(build: Build, side: str) -> Build:
    """A side, as it is typed, is a build folder, a release, a file of flags, or flags."""
    # Unlike Path's, these functions take text of any length.
    path = Path(os.path.expanduser(side)).absolute()  # noqa: PTH111
    if side and os.path.isdir(path):  # noqa: PTH112
        return dataclasses.replace(build, iree=path)
    if RELEASE.fullmatch(side):
        return dataclasses.replace(build, iree=side)
    if side.endswith((".json", ".mlir")) and os.path.isfile(path):  # noqa: PTH113
        return _with_file([build], path)[0]
    try:
        return with_flags(build, side)
    except UsageError as error:
        raise UsageError(f"{side!r} is no folder or release, and as flags: {error}") from error


def with_flags(build: Build, text: str) -> Build:
    """In place of a row's cells for the device. Those that are not --iree-… are the runtime's."""
    words = cells.words(text)
    runtime = [word for word in words if word.startswith("--") and not word.startswith("--iree-")]
    compiler = [word for word in words if word not in runtime]
    flags, run_flags = cells.flags(shlex.join(compiler)), cells.run_flags(shlex.join(runtime))
    return dataclasses.replace(build, flags=flags, run_flags=run_flags)


def flags_text(build: Build) -> str:
    """What `with_flags` takes."""
    return shlex.join([*(build.flags or ()), *(build.run_flags or ())]) or "None"


def encode_flags(build: Build) -> bytes:
    return encode(_SavedFlags(build.column, build.flags or (), build.run_flags or ()))


def _with_file(builds: list[Build], path: Path) -> list[Build]:
    """A tuning spec adds to a row's flags. A saved set replaces them, on its own device."""
    if path.suffix in (".mlir", ".mlirbc"):
        spec = f"--iree-codegen-tuning-spec-path={path}"
        return [dataclasses.replace(x, added_flags=(spec, *x.added_flags)) for x in builds]
    try:
        saved = decode(path.read_bytes(), _SavedFlags, FORMAT, str(path))
    except (FormatError, OSError) as error:
        hint = "it must be a flag set from `shark tune --save`, or a .mlir tuning spec"
        raise UsageError(f"--model_config_path: {error}; {hint}") from error
    if all(each.column != saved.device for each in builds):
        raise UsageError(f"{path} holds flags for {saved.device}; give --device {saved.device}")
    text = shlex.join([*saved.flags, *saved.run_flags])
    return [with_flags(each, text) if each.column == saved.device else each for each in builds]
