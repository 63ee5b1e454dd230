"""Every option, declared once for pytest and for the `shark` command."""

import argparse
import dataclasses
import itertools
import math
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shark.errors import UsageError
from shark.schema.names import DEVICES, device_kind
from shark.text import redact

DEFAULT_DEVICES = ("cpu", "cuda", "vulkan")
RELEASE = re.compile(r"\d+\.\d+\.\d+(rc\d+)?")  # of IREE
# The options that say where entries come from, and those that shape a module.
ENTRY_PLACES = ("models", "tank_url", "shark_prefix", "local_tank_cache")
MODULE_OPTIONS = (
    "device",
    "device_target",
    "iree_dir",
    "enable_conv_transform",
    "model_config_path",
)


def _path(text: str) -> Path | None:
    return Path(text).expanduser().absolute() if text else None


def _existing(text: str) -> Path | None:
    if (path := _path(text)) and not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def _iree(text: str) -> Path | str | None:
    """A folder, or else a release's number, which stays text."""
    return text if RELEASE.fullmatch(text) and not Path(text).is_dir() else _existing(text)


def _devices(text: str) -> tuple[str, ...]:
    devices = tuple(dict.fromkeys(each.strip() for each in text.split(",")))
    for device in devices:
        if device_kind(device) not in DEVICES:
            allowed = f"{', '.join(DEVICES)}, or a URI such as cuda://1"
            raise argparse.ArgumentTypeError(f"{device!r} is not a device; allowed: {allowed}")
    return devices


def _targets(text: str) -> tuple[tuple[str, str], ...]:
    pairs = tuple((each.partition("=")[::2]) for each in text.split(","))
    if not all(kind in DEVICES and target for kind, target in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not DEVICE=TARGET, such as cuda=sm_86")
    return pairs


def number(kind: Callable[[str], Any], low: float, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if math.isfinite(value := kind(text)) and low <= value <= high:
                return value
        except (ValueError, OverflowError):
            pass
        what = "a whole number" if kind is int else "a number"
        end = f"to {high:g}" if high < math.inf else "up"
        raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {low:g} {end}")

    return parse


def _truth(text: str) -> bool | str:
    """Any other word stays as it is: it was not meant for the option. See `without_swallowing`."""
    return {"true": True, "false": False}.get(text.lower(), text)


def _dispatches(text: str) -> tuple[int, ...] | None:
    if text.lower() in ("none", "", "all"):
        return () if text.lower() == "all" else None
    if not re.fullmatch(r"[\s,]*\d[\d\s,]*", text):
        raise argparse.ArgumentTypeError(f'{text!r} is not All, None or numbers such as "3 7"')
    return tuple(map(int, re.findall(r"\d+", text)))


def _prefix(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", text := text.strip("/")):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a snapshot")
    return text


def _sha(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a commit's SHA")
    return text


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])


def _option(default: Any, parse: Any, metavar: str, text: str, **more: Any) -> Any:
    return field(
        default=default, metadata={"type": parse, "metavar": metavar, "help": text, **more}
    )


def _switch(text: str) -> Any:
    return field(default=False, metadata={"action": "store_true", "help": text})


@dataclass(frozen=True)
class Settings:
    models: Path = _option(
        Path("all_models.csv"), _path, "FILE", "the list (default: all_models.csv)"
    )
    device: tuple[str, ...] = _option(
        (),
        _devices,
        "D[,D]",
        "cpu, cuda, vulkan, rocm, metal, or a URI such as cuda://1; one that is named and absent "
        "fails (default: cpu, cuda and vulkan, skipping those that are absent)",
    )
    device_target: tuple[tuple[str, str], ...] = _option(
        (),
        _targets,
        "D=T[,D=T]",
        "what to compile for, as in cuda=sm_86 (default: the device present)",
    )
    compile_only: bool = _switch("stop after compile, on any machine")
    tank_url: str = _option(
        "", str, "URL", "the tank: gs://, s3://, http(s):// or a folder (default: $SHARK_TANK_URL)"
    )
    shark_prefix: str = _option(
        "latest", _prefix, "P", "which dated snapshot of the tank to read (default: latest)"
    )
    local_tank_cache: Path = _option(
        Path("~/.local/shark_tank"),
        _path,
        "DIR",
        "the cache of imported and compiled models (default: ~/.local/shark_tank)",
    )
    update_tank: bool = _switch(
        "fetch a cached model again if the tank or the hub has another version"
    )
    iree_dir: Path | str | None = _option(
        None, _iree, "DIR", "take IREE's tools from a local build, or a release such as 3.13.0"
    )
    stage_timeout: float = _option(
        1800.0,
        number(float, 0.001),
        "S",
        "deadline for a stage, unless the row has one (default: 1800)",
    )
    results_dir: Path = _option(
        Path("shark_results"), _path, "DIR", "results (default: shark_results)"
    )
    enable_conv_transform: bool = _switch("channels-last convolutions, for every row")
    model_config_path: Path | None = _option(
        None, _existing, "FILE", "a flag set saved by shark tune (.json), or an IREE tuning spec"
    )
    repeat: int = _option(
        1, number(int, 1), "N", "run N times, and fail unless bit-identical (default: 1)"
    )
    benchmark: bool = _switch("time each case that passes, beside its framework")
    onnx_bench: bool = _switch("with --benchmark, add ONNX Runtime for torch and tf rows")
    # iree-benchmark-module reports each call, and more than this would overflow what is read.
    num_warmup_iterations: int | None = _option(
        None,
        number(int, 0, 10_000),
        "N",
        "untimed calls in each process (default: 5, within a time budget)",
    )
    num_iterations: int | None = _option(
        None,
        number(int, 1, 100_000),
        "N",
        "timed calls for each engine (default: 100, within a time budget)",
    )
    enable_tf32: bool = _option(
        False, _truth, "BOOL", "TF32 in CUDA baselines", nargs="?", const=True, switch="--tf32"
    )
    dispatch_benchmarks: tuple[int, ...] | None = _option(
        None, _dispatches, 'All|"3 7"', "time each dispatch; for numbers, also save them to rerun"
    )
    dispatch_benchmarks_dir: Path = _option(
        Path("temp_dispatch_benchmarks"),
        _path,
        "DIR",
        "where dispatch timings are written (default: temp_dispatch_benchmarks)",
    )
    save_repro: bool = _switch("write a reproducer for every case")
    save_fails: bool = _switch("write a reproducer for each failure, known or not")
    repro_dir: Path = _option(Path("shark_tmp"), _path, "DIR", "reproducers (default: shark_tmp)")
    upload_url: str = _option(
        "", str, "URL", "where dated results and reproducers go (under --ci, $SHARK_UPLOAD_URL)"
    )
    shard: tuple[int, int] | None = _option(None, _shard, "I/N", "the I-th of N parts, from 1")
    shard_times: Path | None = _option(
        None, _existing, "DIR", "an earlier run's results, by whose durations shards are balanced"
    )
    ci: bool = _switch("fail where a framework is missing, and upload failures' reproducers")
    ci_sha: str = _option("", _sha, "SHA", "the commit that is tested (default: git's HEAD)")
    update_xfails: bool = _switch("rewrite the list's xfail cells from what happened")
    # Lookups and failures are remembered within one run, and no longer.
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def devices(self) -> tuple[str, ...]:
        return self.device or DEFAULT_DEVICES

    @property
    def cache_dir(self) -> Path:
        return self.local_tank_cache.expanduser().absolute()

    def target(self, kind: str) -> str:
        return dict(self.device_target).get(kind, "")

    def check(self) -> None:
        """Refuse options that would do nothing."""
        if not isinstance(self.enable_tf32, bool):
            raise UsageError(f"--enable_tf32: {self.enable_tf32!r} is neither True nor False")
        kinds = {device_kind(device) for device in self.devices}
        for kind, _ in self.device_target:
            if kind not in kinds:
                raise UsageError(f"--device_target names {kind}, which --device does not select")
        if self.onnx_bench and not self.benchmark:
            raise UsageError("--onnx_bench adds an engine to --benchmark; give both")
        if self.compile_only and self.dispatch_benchmarks is not None:
            raise UsageError("--dispatch_benchmarks runs the model, and --compile_only does not")
        if self.shard_times and not self.shard:
            raise UsageError("--shard_times balances the parts of --shard; give both")
        if self.shark_prefix != "latest" and not self.tank_url:
            raise UsageError("--shark_prefix names a snapshot of a tank; give --tank_url too")
        if self.cache_dir.exists() and not self.cache_dir.is_dir():
            raise UsageError(f"--local_tank_cache: {self.cache_dir} is not a folder")

    def notices(self) -> list[str]:
        """Options that existing scripts pass everywhere, and that have no effect in this run."""
        notices = []
        if self.enable_tf32 and not (self.benchmark and "cuda" in map(device_kind, self.devices)):
            notices.append("--enable_tf32 has no effect: it is for --benchmark's CUDA baselines")
        notices += [
            f"--{name} has no effect without --benchmark"
            for name in ("num_iterations", "num_warmup_iterations")
            if getattr(self, name) is not None and not self.benchmark
        ]
        return notices

    def as_words(self, names: Iterable[str]) -> list[str]:
        """Those of the named options that are not at their defaults, as they would be typed."""
        words, usual = [], Settings()
        for name in names:
            value = getattr(self, name)
            if value == getattr(usual, name):
                continue
            if name == "device_target":
                value = ",".join(map("=".join, value))
            words.append(f"--{name}" if value is True else f"--{name}={redact(str(value))}")
        return words

    def recorded(self) -> dict[str, object]:
        """The options as run.json keeps them."""
        return {
            name: redact(str(value)) if isinstance(value, str | Path) else value
            for name, value in vars(self).items()
        }


def names() -> list[str]:
    return [each.name for each in dataclasses.fields(Settings) if each.metadata]


def with_equals(words: Sequence[str]) -> list[str]:
    """`--option PATH` as `--option=PATH`. pytest and xdist take a path on its own for a test's."""
    valued = (each.name for each in dataclasses.fields(Settings) if "type" in each.metadata)
    ours, joined = {f"--{name}" for name in valued}, [""]
    for word in words:
        if "--" + joined[-1][2:].replace("-", "_") in ours and os.path.exists(word):  # noqa: PTH110
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined[1:]


def without_swallowing(words: Sequence[str]) -> list[str]:
    """A bare `--enable_tf32` as `--tf32`, or the parser would take the next word for its value."""
    safe = list(words)
    for index, (word, following) in enumerate(itertools.pairwise(words)):
        if word in ("--enable_tf32", "--enable-tf32") and isinstance(_truth(following), str):
            safe[index] = "--tf32"
    return safe


def declare(add: Callable[..., object], only: Collection[str] | None = None) -> None:
    """Add the options to an argparse parser or a pytest group."""
    for each in dataclasses.fields(Settings):
        if each.metadata and (only is None or each.name in only):
            details = dict(each.metadata)
            dest, switch = f"shark_{each.name}", details.pop("switch", "")
            add(
                *dict.fromkeys([f"--{each.name}", f"--{each.name}".replace("_", "-")]),
                dest=dest,
                **details,
            )
            if switch:
                add(switch, dest=dest, action="store_const", const=True, help=f"--{each.name} True")


def from_words(words: Sequence[str], **fixed: Any) -> Settings:
    parser = argparse.ArgumentParser(exit_on_error=False)
    declare(parser.add_argument)
    try:
        return from_options(parser.parse_args(without_swallowing(words)), **fixed)
    except argparse.ArgumentError as error:
        raise UsageError(error.message) from None


def from_options(options: argparse.Namespace, **fixed: Any) -> Settings:
    given = {
        each.name: value
        for each in dataclasses.fields(Settings)
        if (value := getattr(options, f"shark_{each.name}", None)) is not None
    }
    urls = {
        name: os.environ.get(f"SHARK_{name.upper()}", "") for name in ("tank_url", "upload_url")
    }
    settings = Settings(**{**urls, **given, **fixed})
    settings.check()
    return settings
