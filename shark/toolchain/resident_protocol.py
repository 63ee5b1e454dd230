"""What `resident.py` and its process say to each other, as lines of JSON."""

import msgspec

# Each call's function, and the type and file of each input.
Calls = list[tuple[str, list[tuple[str, str]]]]
# A call's outputs, each with its element type and shape, and the inputs that it changed.
Answer = tuple[list[tuple[str, tuple[int, ...], bytes]], tuple[int, ...]]


class Request(msgspec.Struct, kw_only=True):
    number: int
    renew: bool  # it is for a new copy of the process. Only then are the device and flags read
    device: str
    flags: tuple[str, ...]
    module: str
    archives: list[tuple[str, str]]  # of weights, each with its scope
    sequences: list[Calls]
    deadline: float  # for loading the module, and for each call


class Reply(msgspec.Struct):
    """One that holds nothing leaves the calls to the tools."""

    number: int | None = None  # the request's. A copy that has ended cannot tell it
    answers: list[Answer] | None = None
    error: str = ""  # the runtime's
    signal: int = 0  # that ended the copy
