"""torch's own profile of a module, by layer."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import profiler

from shark.schema.result import Kernel, Trace

_LAYER, _CALL = "layer ", "one call"  # how a profile's events are marked


def profile_calls(module: Any, call: Callable[[], object], count: int) -> list[Trace]:
    """The time of each of a module's operators, with the layer that called it."""
    entered = []

    def mark(layer: Any, name: str) -> None:
        def before(*_: object) -> None:
            entered.append(profiler.record_function(_LAYER + name).__enter__())

        layer.register_forward_pre_hook(before)
        layer.register_forward_hook(lambda *_: entered.pop().__exit__(None, None, None))

    for name, layer in module.named_modules():
        mark(layer, name)
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU]) as recorded:
        for _ in range(count):
            with profiler.record_function(_CALL):
                call()
    calls = (event for event in recorded.events() if event.name == _CALL)
    return [Trace(x.cpu_time_total * 1e-6, tuple(_kernels(x, ""))) for x in calls]


def _kernels(event: Any, layer: str) -> Iterator[Kernel]:
    for inner in event.cpu_children:
        if inner.name.startswith(_LAYER):
            yield from _kernels(inner, inner.name.removeprefix(_LAYER))
        else:
            name = inner.name.removeprefix("aten::")
            yield Kernel(name, inner.cpu_time_total * 1e-6, (layer,) if layer else ())
