"""Reading what IREE's tools say when they fail."""

import re

from shark.errors import StageError
from shark.system.process import Finished
from shark.text import excerpt, first_line
from shark.toolchain.flags import REPLACED

_ERROR_LINE = re.compile(r"^.*\berror: .*", re.MULTILINE)
_STRING = r'"(?:[^"\\]|\\.)*"'
# What the runtime says of a call that does not fit the module's signature or weights.
_MISCALLED = re.compile(
    r"no function `|input list and function mismatch|hal\.buffer_view\.assert"
    r"|expected fewer input values|no provider registered|no parameter found"
)
# What it says of a module for another architecture, chip or version of the runtime.
_FOREIGN = re.compile(
    r"HAL device `.*` not found or unavailable|does not match the running architecture"
    r"|no executable loader registered|NO_BINARY_FOR_GPU|NoBinaryForGpu|UNSUPPORTED_PTX_VERSION"
    r"|bytecode version mismatch|required module '\w+' version mismatch"
)
# A runtime that lacks the flags for profiling, or a driver that lacks the mode.
_NO_PROFILING = re.compile(r"(FLAGS ERROR|\b[A-Z_]+;)[^;\n]*profiling")
_NO_LOWERING = re.compile(
    r"(?i)failed to legalize operation|illegal operations|undefined symbol|unimplemented"
    r"|unsupported|not (yet )?supported|should have been|unhandled"
)
# Parts of a diagnostic that change with a model's sizes and names, and what stands for each.
_DRIFTING = (
    (r"(?<![\w.])(/[^\s'\":]+)+", "PATH"),
    (r"\b0x[0-9a-fA-F]+", "N"),
    (r"\[[\d?,\s-]*\]", "[N]"),
    (r"(?<![a-zA-Z])([\d?]+x)+(?=[a-z\d])", "Nx"),
    (r"([%@#^])[\w$.-]+", r"\1NAME"),
    (r"(?<![a-zA-Z\d])-?\d+(\.\d+)?(e[-+]?\d+)?", "N"),
)


class Rejected(StageError):
    """The compiler diagnosed the input, and would do so again."""


class OutputsUnwritten(StageError):
    """The module ran, and its results could not be saved in the form that was asked for."""


def compile_failure(finished: Finished, hidden_folders: tuple[str, ...] = ()) -> StageError:
    """`hidden_folders` are left out of the paths in the message."""
    log = finished.stderr
    if unknown := re.search(r"Unknown command line argument '([^'=]+)", log):
        instead = f"; use {REPLACED[unknown[1]]}" if unknown[1] in REPLACED else ""
        return StageError(f"this IREE has no flag {unknown[1]}{instead}", "setup", log=log)
    if re.search(r"PassPipeline Parser|: for the --?[\w-]+ option:", log):
        return StageError(f"a flag has a wrong value: {excerpt(log, 1)}", "setup", log=log)
    if "Permission denied" in log:
        return StageError(excerpt(log), "machine", log=log)
    errors = dict.fromkeys(_readable(line, hidden_folders) for line in _ERROR_LINE.findall(log))
    if not errors:
        return _unexplained("iree-compile", finished)
    message = excerpt("\n".join(errors), 3)
    if "failed to link" not in message:
        return Rejected(message, log=log)
    # The linker is a further process, whose failure may be the machine's.
    return StageError(message, "machine" if finished.pressing_cap else "error", log=log)


def run_failure(finished: Finished, tool: str, users_call: bool) -> StageError:
    """`users_call`: the function and inputs are a user's word, which no framework has tried."""
    # A status reads "file.c:12: CODE; what happened; while doing this; the whole signature".
    text = re.sub(r"^\S+\.\w+:\d+: |; `a?sync func .*", "", finished.stderr, flags=re.MULTILINE)
    message, log = excerpt(text, 3), finished.log
    if not message:
        return _unexplained(tool, finished)
    if is_device_loss(text):
        return StageError(message, log=log)
    if foreign := foreign_module(text, log):
        return foreign
    # Another number of outputs, or a type that .npy lacks. Nothing else is worth a second run.
    if re.search(r"(OUT_OF_RANGE|UNIMPLEMENTED);.*outputting results", text):
        return OutputsUnwritten(message, log=log)
    if "FLAGS ERROR" in text or "flag" in text[:80]:
        return StageError(message, "setup", log=log)
    if users_call and _MISCALLED.search(text):
        return StageError(f"the entry's data does not fit its MLIR: {message}", "setup", log=log)
    if finished.pressing_cap:
        return StageError(f"{message}\n{finished.pressing_cap}", "machine", log=log)
    return StageError(message, log=log)


def foreign_module(said: str, log: str) -> StageError | None:
    if not _FOREIGN.search(said):
        return None
    message = f"the module is for another machine or runtime: {excerpt(said, 3)}"
    return StageError(message, "setup", log=log)


def is_device_loss(log: str) -> bool:
    return "VK_ERROR_DEVICE_LOST" in log


def is_missing_lowering(diagnostic: str) -> bool:
    """Whether the compiler says that it has no way to do something, and not that it went wrong."""
    return bool(_NO_LOWERING.search(diagnostic))


def names_a_bystander(diagnostic: str) -> bool:
    """Where an operation is left unlowered, the compiler may name a constant that it reads."""
    return bool(re.search(r"operation 'torch\.(constant|prim|vtensor)\.", diagnostic))


def refuses_profiling(log: str) -> bool:
    return bool(_NO_PROFILING.search(log)) and not is_device_loss(log)


def _unexplained(tool: str, finished: Finished) -> StageError:
    exited = f"{tool} exited with status {finished.status}"
    # The shell's and the loader's statuses for a program that could not be started.
    by_machine = finished.pressing_cap or finished.status in (126, 127)
    message = "\n".join(filter(None, [exited, finished.pressing_cap, excerpt(finished.stderr)]))
    return StageError(message, "machine" if by_machine else "error", log=finished.log)


def _readable(line: str, hidden_folders: tuple[str, ...]) -> str:
    """An error without its locations, which can be longer than it. The first name stays."""
    for folder in hidden_folders:
        line = line.replace(f"{folder}/", "")
    place, _, text = line.partition("error: ")
    if text.startswith("loc("):  # a location that is a name, and not a line of a file
        end = _end_of_location(text, 0)
        name = re.search(_STRING, text[:end])
        place, text = f"{name[0][1:-1]}: " if name else "", text[end:].removeprefix(": ")
    while (start := text.find(" loc(")) >= 0:
        text = text[:start] + text[_end_of_location(text, start + 1) :]
    return f"{place.replace(':0:0: ', ': ')}error: {text}"


def _end_of_location(text: str, start: int) -> int:
    depth = 0
    for token in re.compile(rf"{_STRING}|[()]").finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return len(text)


def gist(message: str) -> str:
    """The first error itself, without its location or the operation that follows it."""
    line = re.sub(r"^.*?\berror: ", "", first_line(message)).replace(" | ", " ")
    line, *operation = re.split(r": %[\w:]+ = ", line, maxsplit=1)
    # Every ONNX operator is a torch.operator, whose attribute tells which.
    if operation and (named := re.search(r'\bname = "([\w.]+)"', operation[0])):
        line += f" ({named[1]})"
    return line


def signature(diagnostic: str) -> str:
    """What stays the same of an error from one size, layer and release to the next."""
    text = gist(diagnostic)
    for pattern, placeholder in _DRIFTING:
        text = re.sub(pattern, placeholder, text)
    return text


def crash_site(log: str) -> str:
    """The innermost frame of a crash that is a pattern or a pass, and not MLIR's plumbing."""
    frames = re.findall(r"^ *#\d+ 0x\w+ (.*)", log, re.MULTILINE)
    own = r"torch::|Torch::|iree_compiler::|stablehlo::|linalg::|anonymous namespace"
    return next((x for x in frames if re.search(own, x) and "::create(" not in x), "")


def crash_signature(log: str) -> str:
    """The assertion that a tool died of, if it named one."""
    said = re.search(r"Assertion .* failed|LLVM ERROR: .*|UNREACHABLE executed.*", log)
    return signature(said[0]) if said else ""
