"""A bundle's bundle.json: format 1, described in docs/reference.md."""

from dataclasses import dataclass

FORMAT = 1
DESCRIPTION = "bundle.json"


@dataclass(frozen=True, kw_only=True)
class Value:
    """An input or an output. A dimension that varies is a name, or ? if it has none."""

    name: str
    type: str  # as IREE writes it
    dtype: str  # as NumPy does
    shape: tuple[int | str, ...]


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    inputs: tuple[Value, ...]  # in the order of its arguments
    outputs: tuple[Value, ...]
    # The sizes that the module is right for, both ends included. None is no upper end.
    ranges: dict[str, tuple[int, int | None]]
    conditions: tuple[str, ...]  # what the sizes must also meet, such as "n % 2 == 0"


@dataclass(frozen=True, kw_only=True)
class SampleFile:
    name: str
    file: str  # raw, little-endian, in C order
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Sample:
    """A call that was checked, with what the module gave."""

    function: str
    inputs: tuple[SampleFile, ...]
    outputs: tuple[SampleFile, ...]


@dataclass(frozen=True, kw_only=True)
class Bundle:
    format: int
    model: str
    module: str
    sha256: str  # of the module
    weights: tuple[tuple[str, str], ...]  # each file, after its scope
    device: str  # as the runtime's --device takes it
    runs_on: str  # in words
    compiler: str
    compile_flags: tuple[str, ...]
    run_flags: tuple[str, ...]
    functions: tuple[Function, ...]
    stateful: bool  # an answer depends on the calls before it
    sample: Sample
    rule: str  # what the outputs were held to
    checked: str  # what the pass covers
    limits: tuple[str, ...]  # each of the row's, with its verdict
