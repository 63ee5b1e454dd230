"""Every option, declared once for pytest and for the `shark` command."""

import argparse
import dataclasses
import itertools
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shark.errors import UsageError
from shark.schema import values
from shark.schema.names import DEVICES, device_kind
from shark.text import redact

DEFAULT_DEVICES = ("cpu", "cuda", "vulkan")
DEVICE_HELP = (
    "where to run: cpu, cuda, vulkan, rocm, metal, a URI such as cuda://1, o3 (cpu at -O3), "
    "x86-64-v2 to -v4, arm64, arm64-sve, riscv64, android-arm64, or a name in devices.toml; "
    "a device that you name must be present"
)
# The options that say where entries come from, and those that shape a module.
ENTRY_PLACES = ("models", "tank_url", "shark_prefix", "local_tank_cache")
MODULE_OPTIONS = (
    "device",
    "device_target",
    "iree_dir",
    "enable_conv_transform",
    "model_config_path",
    "run_flags",
)


def _option(default: Any, parse: Any, metavar: str, text: str, **more: Any) -> Any:
    return field(
        default=default, metadata={"type": parse, "metavar": metavar, "help": text, **more}
    )


def _switch(text: str) -> Any:
    return field(default=False, metadata={"action": "store_true", "help": text})


@dataclass(frozen=True)
class Settings:
    models: Path = _option(
        Path("all_models.csv"),
        values.path_of,
        "FILE",
        "the CSV list of models (default: all_models.csv)",
    )
    device: tuple[str, ...] = _option(
        (),
        values.devices_of,
        "D[,D]",
        f"{DEVICE_HELP} (default: those of cpu, cuda and vulkan that are present)",
    )
    device_target: tuple[tuple[str, str], ...] = _option(
        (),
        values.targets,
        "D=T[,D=T]",
        "the chip to compile for, as in cuda=sm_86 (default: the one that is present)",
        action="extend",
    )
    compile_only: bool = _switch("compile and do not run; the device need not be present")
    tank_url: str = _option(
        "",
        str,
        "URL",
        "read imported models from this tank: gs://, s3://, http(s):// or a folder (default: "
        "$SHARK_TANK_URL)",
    )
    shark_prefix: str = _option(
        "latest", values.prefix, "P", "which dated snapshot of the tank to read (default: latest)"
    )
    local_tank_cache: Path = _option(
        Path("~/.local/shark_tank"),
        values.path_of,
        "DIR",
        "the cache of imported and compiled models (default: ~/.local/shark_tank)",
    )
    cache_limit: int = _option(
        50 * 10**9,
        values.size,
        "SIZE",
        "the cache's largest size; the least recently used files go first (default: 50G)",
    )
    module_cache_url: str = _option(
        "",
        str,
        "URL",
        "take compiled modules from this folder or bucket; they are code, so use only one that "
        "you trust",
    )
    module_cache_write: bool = _switch("add this run's modules to --module_cache_url")
    update_tank: bool = _switch(
        "update hub models that name no @revision, and download a tank's plain entries again"
    )
    iree_dir: Path | str | None = _option(
        None,
        values.iree,
        "DIR",
        "use this IREE: a build folder, or a release such as 3.13.0 (default: the installed one)",
    )
    stage_timeout: float = _option(
        1800.0,
        values.number(float, 0.001),
        "SECONDS",
        "seconds allowed for each stage, such as compile, unless the row has a timeout "
        "(default: 1800)",
    )
    results_dir: Path = _option(
        Path("shark_results"),
        values.path_of,
        "DIR",
        "where results go (default: shark_results; shark check uses shark_check, and shark "
        "gate uses shark_gate)",
    )
    enable_conv_transform: bool = _switch("convert every model's convolutions to channels-last")
    model_config_path: Path | None = _option(
        None,
        values.existing,
        "FILE",
        "compile with the flags that shark tune saved (.json), or with an IREE tuning spec",
    )
    run_flags: tuple[str, ...] | None = _option(
        None, values.run_flags, "FLAGS", "flags for IREE's runtime, in place of each row's own"
    )
    extreme: bool = _switch("also check empty inputs, and inputs with NaN, inf, 1e10 or subnormals")
    repeat: int = _option(
        1,
        values.number(int, 1),
        "N",
        "run each case N times, and fail unless the outputs are bit-identical (default: 1)",
    )
    benchmark: bool = _switch("time each case that passes, in IREE and in its framework")
    onnx_bench: bool = _switch("with --benchmark, also time torch and tf models in ONNX Runtime")
    engines: tuple[str, ...] = _option(
        (),
        values.engines_of,
        "E[,E]",
        "what --benchmark times: shark_iree_c, shark_python, framework or onnxruntime "
        "(default: all but the last)",
    )
    layer_gap: str = _option(
        "",
        values.other_engine,
        "ENGINE",
        "compare each layer's time with onnxruntime or torch, on cpu",
    )
    # iree-benchmark-module reports each call, and more than this would overflow what is read.
    num_warmup_iterations: int | None = _option(
        None,
        values.number(int, 0, 10_000),
        "N",
        "untimed calls in each process (default: 5, within a time budget)",
    )
    num_iterations: int | None = _option(
        None,
        values.number(int, 1, 100_000),
        "N",
        "timed calls for each engine (default: 100, within a time budget)",
    )
    enable_tf32: bool = _option(
        False,
        values.truth,
        "BOOL",
        "let the frameworks use TF32 when they are timed on CUDA",
        nargs="?",
        const=True,
        switch="--tf32",
    )
    dispatch_benchmarks: tuple[int, ...] | None = _option(
        None,
        values.dispatches,
        'All|"3 7"',
        "time each dispatch (a kernel that IREE made); those that you give by number are also "
        "saved, to run alone",
    )
    dispatch_benchmarks_dir: Path = _option(
        Path("temp_dispatch_benchmarks"),
        values.path_of,
        "DIR",
        "where dispatch timings are written (default: temp_dispatch_benchmarks)",
    )
    save_repro: bool = _switch("write a reproducer for every case")
    save_fails: bool = _switch("write a reproducer for each failure, known or not")
    repro_dir: Path = _option(
        Path("shark_tmp"), values.path_of, "DIR", "where reproducers go (default: shark_tmp)"
    )
    upload_url: str = _option(
        "",
        str,
        "URL",
        "upload results and reproducers to this folder or bucket (default with --ci: "
        "$SHARK_UPLOAD_URL)",
    )
    upload_models: bool = _switch("also upload a failing model's weights, inputs and outputs")
    single_writer: bool = _switch(
        "allow a store that has no conditional writes; nothing else may write to it meanwhile"
    )
    shard: tuple[int, int] | None = _option(
        None, values.shard, "I/N", "split the cases into N shards and run the I-th, as in 1/4"
    )
    shard_times: Path | None = _option(
        None,
        values.existing,
        "DIR",
        "balance the shards by the durations in these earlier results",
    )
    ci: bool = _switch(
        "fail a case whose framework is missing, instead of skipping it, and upload the "
        "reproducers of failures"
    )
    ci_sha: str = _option("", values.sha, "SHA", "the commit that is tested (default: git's HEAD)")
    update_xfails: bool = _switch(
        "mark this run's failures as known in the list, and remove the marks of cases that now pass"
    )
    force: bool = False  # import again, whatever is cached
    # Lookups and failures are remembered within one run, and no longer.
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def devices(self) -> tuple[str, ...]:
        return self.device or DEFAULT_DEVICES

    @property
    def cache_dir(self) -> Path:
        return self.local_tank_cache.expanduser().absolute()

    @property
    def timed(self) -> bool:
        return bool(self.benchmark or self.layer_gap or self.dispatch_benchmarks is not None)

    def check(self) -> None:
        """Refuse options that would do nothing."""
        if not isinstance(self.enable_tf32, bool):
            raise UsageError(f"--enable_tf32: {self.enable_tf32!r} is neither True nor False")
        kinds = {device_kind(device) for device in self.devices}
        for kind, target in self.device_target:
            if (last := dict(self.device_target)[kind]) != target:
                raise UsageError(
                    f"--device_target gives {kind} both {target} and {last}; a run has one target "
                    "for each device, so make two runs"
                )
            if kind not in kinds:
                raise UsageError(f"--device_target names {kind}, which --device does not select")
        if self.update_xfails and (changed := self._other_flags()):
            raise UsageError(
                f"--update_xfails would mark failures that only {changed} shows; give those flags "
                "or that chip a name in devices.toml, and update its marks with --device NAME"
            )
        if self.onnx_bench and not self.benchmark:
            raise UsageError("--onnx_bench adds an engine to --benchmark; give both")
        if self.engines and not self.benchmark:
            raise UsageError("--engines chooses what --benchmark times; give both")
        if self.module_cache_write and not self.module_cache_url:
            raise UsageError("--module_cache_write adds modules to --module_cache_url; give both")
        if self.compile_only and self.dispatch_benchmarks is not None:
            raise UsageError("--dispatch_benchmarks runs the model, and --compile_only does not")
        if self.compile_only and self.layer_gap:
            raise UsageError("--layer_gap runs the model, and --compile_only does not")
        if self.shard_times and not self.shard:
            raise UsageError("--shard_times balances the parts of --shard; give both")
        if self.shark_prefix != "latest" and not self.tank_url:
            raise UsageError("--shark_prefix names a snapshot of a tank; give --tank_url too")
        if self.cache_dir.exists() and not self.cache_dir.is_dir():
            raise UsageError(f"--local_tank_cache: {self.cache_dir} is not a folder")

    def _other_flags(self) -> str:
        """An option under which a device is not the one that its marks describe.

        A GPU's marks are for any card, so a target may be given for one.
        """
        names = ["enable_conv_transform", "model_config_path", "run_flags"]
        if any(device == "cpu" or device not in DEVICES for device, _ in self.device_target):
            names.append("device_target")
        return next((word.partition("=")[0] for word in self.as_words(names)), "")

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
        if word in ("--enable_tf32", "--enable-tf32") and isinstance(values.truth(following), str):
            safe[index] = "--tf32"
    return safe


def declare(
    add: Callable[..., object],
    only: Collection[str] | None = None,
    texts: Mapping[str, str] | None = None,
) -> None:
    """Add the options to an argparse parser or a pytest group. `texts` replaces their help."""
    for each in dataclasses.fields(Settings):
        if each.metadata and (only is None or each.name in only):
            details = dict(each.metadata)
            dest, switch = f"shark_{each.name}", details.pop("switch", "")
            if texts and each.name in texts:
                details["help"] = texts[each.name]
            if "type" in details:
                details["type"] = values.without_secrets(details["type"])
            add(
                *dict.fromkeys([f"--{each.name}", f"--{each.name}".replace("_", "-")]),
                dest=dest,
                **details,
            )
            if switch:
                text = f"the same as --{each.name} True"
                add(switch, dest=dest, action="store_const", const=True, help=text)


def from_words(words: Sequence[str], **fixed: Any) -> Settings:
    parser = argparse.ArgumentParser(exit_on_error=False)
    declare(parser.add_argument)
    try:
        return from_options(parser.parse_args(without_swallowing(words)), **fixed)
    except argparse.ArgumentError as error:
        raise UsageError(error.message) from None


def from_options(options: argparse.Namespace, **fixed: Any) -> Settings:
    given: dict[str, Any] = {
        each.name: tuple(value) if isinstance(value, list) else value
        for each in dataclasses.fields(Settings)
        if (value := getattr(options, f"shark_{each.name}", None)) is not None
    }
    chosen = given | fixed
    chosen.setdefault("tank_url", os.environ.get("SHARK_TANK_URL", ""))
    if chosen.get("ci"):  # a variable that is always set must not make every run upload
        chosen.setdefault("upload_url", os.environ.get("SHARK_UPLOAD_URL", ""))
    settings = Settings(**chosen)
    settings.check()
    return settings
