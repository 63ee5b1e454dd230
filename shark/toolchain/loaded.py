"""A compiled module loaded into this process, through IREE's Python bindings."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

from shark.errors import StageError
from shark.schema.tensors import Array, dtype_of, type_of
from shark.text import excerpt
from shark.toolchain.diagnostics import foreign_module

_ELEMENTS = {
    "i1": "BOOL_8",
    **{f"i{bits}": f"INT_{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"UINT_{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"FLOAT_{bits}" for bits in (16, 32, 64)},
    "bf16": "BFLOAT_16",
    "f8E4M3FN": "FLOAT_8_E4M3_FN",
    "f8E4M3FNUZ": "FLOAT_8_E4M3_FNUZ",
    "f8E5M2": "FLOAT_8_E5M2",
    "f8E5M2FNUZ": "FLOAT_8_E5M2_FNUZ",
    "cf32": "COMPLEX_64",
    "cf64": "COMPLEX_128",
}
CODES = {ours: runtime.HalElementType[theirs] for ours, theirs in _ELEMENTS.items()}
NAMES = {int(code): ours for ours, code in CODES.items()}
NAMES |= {int(runtime.HalElementType[f"SINT_{bits}"]): f"i{bits}" for bits in (8, 16, 32, 64)}
_ALLOCATOR = "--device_allocator="
_MAPPABLE = int(runtime.BufferUsage.MAPPING_SCOPED)
# Without HOST_CACHED, CUDA and HIP give write-combined memory, which is very slow to read.
_STAGING_MEMORY = (
    int(runtime.MemoryType.HOST_LOCAL)
    | int(runtime.MemoryType.HOST_CACHED)
    | int(runtime.MemoryType.DEVICE_VISIBLE)
)


class Loaded:
    """Host arrays in and out, so a call returns only when the device has finished."""

    def __init__(
        self,
        module: Path,
        archives: Sequence[tuple[str, Path]],
        function: str,
        device: str,
        flags: Sequence[str],
    ) -> None:
        allocators = [x.removeprefix(_ALLOCATOR) for x in flags if x.startswith(_ALLOCATOR)]
        runtime.flags.parse_flags(*(x for x in flags if not x.startswith(_ALLOCATOR)))
        self._device = runtime.get_driver(device).create_device_by_uri(device, allocators)
        instance = runtime.VmInstance()
        modules = [runtime.create_hal_module(instance, self._device)]
        indices = {scope: runtime.ParameterIndex() for scope, _ in archives}
        for scope, file in archives:
            indices[scope].load(str(file))
        if providers := [index.create_provider(scope) for scope, index in indices.items()]:
            modules.append(runtime.create_io_parameters_module(instance, *providers))
        try:
            main = runtime.VmModule.mmap(instance, str(module))
            self._context = runtime.VmContext(instance, [*modules, main])
        except (RuntimeError, ValueError) as error:
            # The bindings are the installed release's, whichever build made the module.
            said = str(error)
            raise foreign_module(said, said) or StageError(excerpt(said, 1)) from error
        self._lookup = functools.cache(main.lookup_function)
        self._function = function
        self._staging: Any = None  # kept from call to call, since pinning memory is slow
        self._staging_lock = threading.Lock()

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        results = self.invoke(self._function, [self.to_device(array) for array in inputs])
        return [self.to_host(view) for view in results]

    def invoke(self, function: str, inputs: Sequence[Any]) -> list[Any]:
        """Call any of the module's functions, with inputs and results that are on the device."""
        arguments, results = runtime.VmVariantList(len(inputs)), runtime.VmVariantList(1)
        for view in inputs:
            arguments.push_ref(view)
        try:
            self._context.invoke(self._lookup(function), arguments, results)
        except (RuntimeError, ValueError) as error:
            raise StageError(excerpt(str(error), 1)) from error
        return [results.get_as_object(n, runtime.HalBufferView) for n in range(len(results))]

    def to_device(self, array: Array) -> Any:
        raw = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
        buffer = self._device.allocator.allocate_buffer_copy(
            runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT, self._device, raw
        )
        return runtime.HalBufferView(buffer, array.shape, CODES[type_of(array)])

    def to_host(self, view: Any) -> Array:
        dtype, size = dtype_of(NAMES[int(view.element_type)]), view.byte_length
        if not size:
            return np.empty(view.shape, dtype)
        buffer = view.get_buffer()
        with self._staging_lock:
            if not buffer.allowed_usage() & _MAPPABLE:
                buffer = self._staged(buffer)
            raw: Array = buffer.map().asarray([size], np.dtype(np.uint8))
            return raw.view(dtype).reshape(view.shape).copy()

    def _staged(self, buffer: Any) -> Any:
        """IREE's own .to_host() fails on lavapipe, where it imports unaligned host memory."""
        size = buffer.byte_length()
        if self._staging is None or self._staging.byte_length() < size:
            usage = int(runtime.BufferUsage.TRANSFER_TARGET) | _MAPPABLE
            self._staging = self._device.allocator.allocate_buffer(_STAGING_MEMORY, usage, size)
        done = self._device.create_semaphore(0)
        self._device.queue_copy(buffer, self._staging, [(done, 0)], [(done, 1)])
        done.wait(1)
        return self._staging
