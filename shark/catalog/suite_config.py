"""A JSON configuration of iree-test-suites, as a named device and its marks."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from shark.errors import UsageError
from shark.schema.case import Build
from shark.schema.names import DEVICES, device_kind
from shark.system.user_text import read_text
from shark.toolchain.named_devices import parse_devices

# Those suites read JSON5, of which their files use comments and trailing commas.
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")
_BACKENDS = {"vulkan": "vulkan", "cuda": "cuda", "hip": "rocm", "rocm": "rocm", "metal": "metal"}


@dataclass(frozen=True)
class SuiteConfig:
    """Its lists name cases by the end of their folders' paths."""

    config_name: str
    iree_compile_flags: list[str]
    iree_run_module_flags: list[str]
    skip_compile_tests: list[str] = field(default_factory=list)
    skip_run_tests: list[str] = field(default_factory=list)
    expected_compile_failures: list[str] = field(default_factory=list)
    expected_run_failures: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The device's."""
        name = re.sub(r"[^A-Za-z0-9_.-]+", "_", self.config_name)
        return f"{name}-suite" if device_kind(name.lower()) in DEVICES else name

    @property
    def marks(self) -> dict[str, str]:
        """By case. A case that fails to compile is never run, so it need not be skipped."""
        lists = {
            "run compare": self.expected_run_failures,
            "skip": self.skip_run_tests,
            "compile": self.expected_compile_failures,
        }
        found = {case.strip("/"): mark for mark, cases in lists.items() for case in cases}
        return found | {case.strip("/"): "skip" for case in self.skip_compile_tests}


def read_config(path: Path) -> tuple[SuiteConfig, list[str]]:
    """Also returns its keys and flags that have no counterpart here."""
    text = _COMMENT.sub(lambda x: x[1] or "\n" * x[0].count("\n"), read_text(path))
    try:
        document = json.loads(_LAST_COMMA.sub(lambda x: x[1] or "", text))
        config = msgspec.convert(document, SuiteConfig)
    except (json.JSONDecodeError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is no configuration of iree-test-suites: {error}") from error
    unused = [key for key in document if key not in vars(config)]
    return config, unused + list(filter(_is_tolerance, config.iree_run_module_flags))


def _is_tolerance(flag: str) -> bool:
    return flag.startswith(("--expected_", "--equality_mode"))


def marks_by_folder(config: SuiteConfig, folders: Sequence[Path]) -> tuple[list[str], list[str]]:
    """The xfail cell for each case's folder, and the names in the lists that match none."""
    marks, cells, matched = config.marks, [], set()
    for folder in folders:
        endings = ("/".join(folder.parts[start:]) for start in range(len(folder.parts)))
        names = [ending for ending in endings if ending in marks]
        cells.append(marks[names[0]] if names else "False")
        matched.update(names)
    return cells, [name for name in marks if name not in matched]


def _table(config: SuiteConfig) -> str:
    compiler = dict(flag.partition("=")[::2] for flag in config.iree_compile_flags)
    runtime = dict(flag.partition("=")[::2] for flag in config.iree_run_module_flags)
    backend = compiler.get("--iree-hal-target-device") or compiler.get("--iree-hal-target-backends")
    kind = _BACKENDS.get(re.split(r"\W", backend or "")[0], "cpu")
    driver = runtime.get("--device", kind)
    keys: dict[str, object] = {"device": driver}
    if device_kind(driver) not in DEVICES:
        keys = {"device": kind, "driver": driver}
    if triple := compiler.get("--iree-llvmcpu-target-triple"):  # it decides what runs the module
        keys |= {"triple": triple, "target": compiler.get("--iree-llvmcpu-target-cpu", "generic")}
    keys["flags"] = config.iree_compile_flags
    keys["run_flags"] = [
        flag
        for flag in config.iree_run_module_flags
        if not (flag.startswith("--device=") or _is_tolerance(flag))
    ]
    # JSON's strings and lists of them are TOML's too.
    lines = [f"{key} = {json.dumps(x, ensure_ascii=False)}\n" for key, x in keys.items() if x]
    name = f'"{config.name}"' if "." in config.name else config.name
    return f"[{name}]\n{''.join(lines)}"


def _flags(build: Build) -> tuple[str, ...]:
    """A user may have added a runner or a folder since, and those stay."""
    return (build.device, *build.own_flags, *build.device_run_flags)


def with_devices(path: Path, configs: Mapping[Path, SuiteConfig]) -> str:
    """The text of the file of devices, with a table added for each configuration that it lacks."""
    text = read_text(path) if path.exists() else ""
    for source, config in configs.items():
        present, table = parse_devices(text, path), _table(config)
        try:
            wanted = parse_devices(table, path)[config.name]
        except UsageError as error:
            problem = re.sub(r"^:\d+: ", "", str(error).removeprefix(str(path)))
            raise UsageError(f"{source} makes no device: {problem}") from error
        if config.name not in present:
            text = f"{text.rstrip()}\n\n{table}".lstrip()
        elif _flags(present[config.name]) != _flags(wanted):
            raise UsageError(
                f"{source}: there is already a device {config.name}, with other flags; remove it "
                f"from {path}, or change the configuration's config_name"
            )
    parse_devices(text, path)  # two names may differ too little
    return text
