"""Runs this bundle's sample. It needs only the package iree-base-runtime."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

HERE = Path(__file__).parent
BUNDLE = json.loads((HERE / "bundle.json").read_text(encoding="utf-8"))


def load() -> Any:
    """The module, with its weights. Load it once, and call its functions as often as you like."""
    allocator, flags, uri = "--device_allocator=", BUNDLE["run_flags"], BUNDLE["device"]
    allocators = [flag.removeprefix(allocator) for flag in flags if flag.startswith(allocator)]
    runtime.flags.parse_flags(*(flag for flag in flags if not flag.startswith(allocator)))
    config = runtime.Config(device=runtime.get_driver(uri).create_device_by_uri(uri, allocators))
    indices = {scope: runtime.ParameterIndex() for scope, _ in BUNDLE["weights"]}
    for scope, file in BUNDLE["weights"]:
        indices[scope].load(str(HERE / file))
    providers = [index.create_provider(scope) for scope, index in indices.items()]
    weights = runtime.create_io_parameters_module(config.vm_instance, *providers)
    module = runtime.VmModule.mmap(config.vm_instance, str(HERE / BUNDLE["module"]))
    return runtime.load_vm_modules(weights, module, config=config)[-1]


def call(module: Any, function: str, inputs: dict[str, Any]) -> list[Any]:
    """NumPy arrays in, by name, and out. An array on the device must not outlive its module."""
    [described] = [each for each in BUNDLE["functions"] if each["name"] == function]
    results = module[function](*(inputs[each["name"]] for each in described["inputs"]))
    return [
        to_numpy(each) for each in (results if isinstance(results, tuple | list) else [results])
    ]


def to_numpy(output: Any) -> Any:
    """IREE's own `to_host` fails on some Vulkan drivers."""
    device, buffer = output._device, output._buffer_view.get_buffer()
    memory = int(runtime.MemoryType.HOST_LOCAL) | int(runtime.MemoryType.DEVICE_VISIBLE)
    usage = int(runtime.BufferUsage.TRANSFER_TARGET) | int(runtime.BufferUsage.MAPPING_SCOPED)
    size = output._buffer_view.byte_length
    copy, done = device.allocator.allocate_buffer(memory, usage, size), device.create_semaphore(0)
    device.queue_copy(buffer, copy, [(done, 0)], [(done, 1)])
    done.wait(1)
    raw = copy.map().asarray([size], np.dtype("uint8"))
    return raw.view(output.dtype).reshape(output.shape).copy()


def read(tensor: dict[str, Any]) -> Any:
    return np.fromfile(HERE / tensor["file"], tensor["dtype"]).reshape(tensor["shape"])


def main() -> None:
    sample = BUNDLE["sample"]
    inputs = {each["name"]: read(each) for each in sample["inputs"]}
    outputs = call(load(), sample["function"], inputs)
    for number, (output, checked) in enumerate(zip(outputs, sample["outputs"], strict=False)):
        array = output.view(checked["dtype"])  # IREE's integers have no sign
        difference = np.abs(array.astype(complex) - read(checked).astype(complex)).max(initial=0)
        described = f"output {number}: {array.dtype}{list(array.shape)}"
        print(f"{described}, largest difference from the sample's output: {difference:g}")
        print(array)


if __name__ == "__main__":
    main()
