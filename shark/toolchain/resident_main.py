"""The process of `resident.py`.

It loads IREE's bindings and then only forks. A copy of it makes the calls, so the next case after
a crash or a hang does not wait for Python to start again.
"""

import gc
import io
import os
import re
import signal
import sys
from typing import IO, Any

import msgspec
import numpy as np
from iree import runtime

from shark.schema.inputs import TYPE_OF_RUNTIME_TYPE
from shark.toolchain.loaded import CODES, NAMES
from shark.toolchain.resident_protocol import Answer, Calls, Reply, Request

_RENEWED = 75  # the status of a copy that leaves its last request to the next one
# The tools can do more: they add further modules of the runtime, and the driver gives fences.
_FOR_THE_TOOLS = re.compile("required module|input list and function mismatch")
_INSTANCE = runtime.VmInstance()
_BYTE = np.dtype(np.uint8)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtime may print
    gc.freeze()
    _next_line()
    _send(replies, Reply())
    line = _next_line()
    while line:
        reading, writing = os.pipe()
        if not (copy := os.fork()):
            _serve(line, replies, writing)
        os.close(writing)
        with os.fdopen(reading, "rb") as handed_back:
            line = handed_back.read()
        status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
        if status != _RENEWED:
            _send(replies, Reply(signal=max(-status, 0)))
            line = _next_line()


def _next_line() -> bytes:
    """Nothing is sent before the last request is answered, so no copy can read ahead."""
    return sys.stdin.buffer.readline()


def _send(replies: IO[bytes], reply: Reply) -> None:
    replies.write(msgspec.json.encode(reply) + b"\n")
    replies.flush()


def _serve(line: bytes, replies: IO[bytes], hand_back: int) -> None:
    """In a copy, which ends here."""
    try:
        request = msgspec.json.decode(line, type=Request)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        runtime.flags.parse_flags(*request.flags)
        device = runtime.get_driver(request.device).create_default_device()
        while True:
            _send(replies, _reply(request, device))
            request = msgspec.json.decode(line := _next_line(), type=Request)
            if request.renew:
                with os.fdopen(hand_back, "wb") as file:
                    file.write(line)
                os._exit(_RENEWED)
    finally:
        os._exit(1)


def _reply(request: Request, device: Any) -> Reply:
    """All is freed before the reply, so that a damaged heap shows in the case that damaged it."""
    try:
        answers = [x for calls in request.sequences for x in _answers(request, calls, device)]
        return Reply(request.number, answers)
    except _Failed as error:
        return Reply(request.number, error="" if _FOR_THE_TOOLS.search(str(error)) else str(error))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class _Failed(Exception):
    """The runtime's own error. Any other ends the copy, and leaves the calls to the tools."""


def _answers(request: Request, calls: Calls, device: Any) -> list[Answer]:
    """As the tools' driver: outputs are read as each call returns, and inputs after the last."""
    signal.setitimer(signal.ITIMER_REAL, request.deadline)
    modules = [runtime.create_hal_module(_INSTANCE, device)]
    indices = {scope: runtime.ParameterIndex() for scope, _ in request.archives}
    for scope, file in request.archives:
        indices[scope].load(file, mmap=False)
    if providers := [index.create_provider(scope) for scope, index in indices.items()]:
        modules.append(runtime.create_io_parameters_module(_INSTANCE, *providers))
    module = runtime.VmModule.copy_buffer(_INSTANCE, _read(request.module))
    context = _watched(runtime.VmContext, _INSTANCE, [*modules, module])
    given, outputs = [], []
    for function, inputs in calls:
        signal.setitimer(signal.ITIMER_REAL, request.deadline)
        given.append([_input(kind, file, device) for kind, file in inputs])
        arguments, results = runtime.VmVariantList(len(inputs)), runtime.VmVariantList(1)
        for view, _ in given[-1]:
            arguments.push_ref(view)
        if not (found := module.lookup_function(function)):
            raise LookupError(function)
        _watched(context.invoke, found, arguments, results)
        views = [results.get_as_object(n, runtime.HalBufferView) for n in range(len(results))]
        outputs.append([(NAMES[int(x.element_type)], tuple(x.shape), _bytes(x)) for x in views])
    changed = [
        tuple(position for position, (view, data) in enumerate(inputs) if _bytes(view) != data)
        for inputs in given
    ]
    return list(zip(outputs, changed, strict=True))


def _watched(function: Any, *arguments: object) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # the bindings choose its class by the status
        raise _Failed(str(error)) from None


def _input(kind: str, file: str, device: Any) -> tuple[Any, bytes]:
    *shape, element = kind.split("x")
    data = _read(file)
    buffer = device.allocator.allocate_buffer_copy(
        runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT, device, data
    )
    code = CODES[TYPE_OF_RUNTIME_TYPE[element]]
    return runtime.HalBufferView(buffer, list(map(int, shape)), code), data


def _read(path: str) -> bytes:
    with io.FileIO(path) as file:
        return file.readall()


def _bytes(view: Any) -> bytes:
    if not (size := view.byte_length):
        return b""
    return bytes(view.get_buffer().map().asarray([size], _BYTE))


if __name__ == "__main__":
    main()
