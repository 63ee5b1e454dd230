"""A compiled model in this process, which is called as the model itself is."""

import inspect
import keyword
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shark.errors import UsageError
from shark.frontends.proven import why_outside
from shark.frontends.specs import describe_arrays
from shark.schema import tensors
from shark.schema.entry import Signature
from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array, describe, type_of
from shark.text import excerpt
from shark.toolchain.module import Module


class CompiledModel:
    """Made by `compile`. Call it on NumPy arrays: it returns one array, or a tuple of several.

    `inputs` and `outputs` are their names, in order. A model with state keeps it from call to call.
    Under #grad, `parameters` has the model's own value of each input that is a weight.
    """

    def __init__(self, module: Module) -> None:
        from shark.toolchain.loaded import Loaded

        self._example = example = module.program.sets[0]
        function = module.program.function_of(example)
        self._signature = module.program.signatures.get(function, Signature())
        self._known = {tuple(x.shape for x in each.inputs) for each in module.program.sets}
        self._names = tuple(tensor.name for tensor in example.inputs)  # in the module's order
        self.inputs = self._signature.call_order or self._names
        goldens = dict(zip(example.positions, example.goldens, strict=True))
        self.outputs = (
            *(
                goldens[position].name if position in goldens else f"output{position}"
                for position in range(example.output_count - len(example.carried))
            ),
            *(tensor.name for tensor in example.carried),
        )
        self.parameters = {
            tensor.name: np.array(tensors.load(module.entry.path, tensor))
            for tensor in example.inputs
            if tensor.is_parameter
        }
        self._loaded = Loaded(
            module.path,
            module.archives,
            function,
            module.device.uri,
            module.run_flags,
        )

    def __repr__(self) -> str:
        dims = self._signature.dims or [tensor.shape for tensor in self._example.inputs]
        pairs = zip(self._example.inputs, dims, strict=True)
        described = {x.name: f"{x.name}: {describe(x.type, own)}" for x, own in pairs}
        words = [described[name] for name in self.inputs]
        if self._signature.call_order:
            words.insert(0, "*")
        return f"CompiledModel({', '.join(words)}) -> {', '.join(self.outputs)}"

    @property
    def __signature__(self) -> inspect.Signature | None:
        """For `inspect` and `help`, where Python could spell the names."""
        if not all(x.isidentifier() and not keyword.iskeyword(x) for x in self.inputs):
            return None
        kinds = inspect.Parameter
        kind = kinds.KEYWORD_ONLY if self._signature.call_order else kinds.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.inputs])

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        arrays = self._in_order(inputs, named) if named or self._signature.call_order else inputs
        if len(arrays) != len(self._names):
            raise self._refusal(f"takes {len(self._names)} inputs, not {len(arrays)}")
        arrays = [self._array(*pair) for pair in zip(self._names, arrays, strict=True)]
        if [type_of(x) for x in arrays] != [x.type for x in self._example.inputs]:
            wanted = ", ".join(describe(x.type, x.shape) for x in self._example.inputs)
            raise self._refusal(f"takes inputs such as ({wanted}), not ({describe_arrays(arrays)})")
        if (shapes := tuple(array.shape for array in arrays)) not in self._known:
            if problem := why_outside(self._signature, shapes):
                raise UsageError(f"the model does not take ({describe_arrays(arrays)}): {problem}")
            self._known.add(shapes)
        outputs: list[Array] = self._loaded(arrays)
        for position, golden in zip(self._example.positions, self._example.goldens, strict=True):
            if golden.type.startswith("ui"):  # IREE's integers are signless
                outputs[position] = outputs[position].view(f"u{outputs[position].itemsize}")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _in_order(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        if inputs and self._signature.call_order:
            raise self._refusal(
                f"takes its inputs by keyword, since its own order ({_listed(self.inputs)}) "
                f"is not that of its example ({_listed(self._names)})"
            )
        if len(inputs) > len(self._names):
            return inputs
        given = dict(zip(self._names, inputs, strict=False))
        for name, value in self._leaves(named):
            if name not in self._names:
                raise self._refusal(f"has no input {name!r}")
            if name in given:
                raise self._refusal(f"is given {name!r} twice")
            given[name] = value
        if missing := [name for name in self.inputs if name not in given]:
            raise self._refusal(f"also needs {_listed(missing)}")
        return [given[name] for name in self._names]

    def _leaves(self, named: Mapping[Any, Any], start: str = "") -> Iterator[tuple[str, Any]]:
        """batch={"ids": x} gives the input batch.ids"""
        for key, value in named.items():
            name = f"{start}{key}"
            if name in self._names or not isinstance(value, Mapping | list | tuple):
                yield name, value
            elif isinstance(value, Mapping):
                yield from self._leaves(value, f"{name}.")
            else:
                keys = getattr(value, "_fields", range(len(value)))
                yield from self._leaves(dict(zip(keys, value, strict=True)), f"{name}.")

    def _array(self, name: str, value: Any) -> Array:
        if hasattr(value, "detach"):  # NumPy takes no tensor that is in bf16, or a parameter
            from shark.frontends.torch.eager import to_numpy

            return to_numpy(value)
        array = np.asarray(value)
        if array.dtype.name not in TYPE_OF_DTYPE:
            raise self._refusal(f"takes an array for {name!r}, not a {type(value).__name__}")
        return array

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"the model {problem}\nit is {excerpt(repr(self), 1)}")


def _listed(names: Sequence[str]) -> str:
    return excerpt(", ".join(names), 1)
