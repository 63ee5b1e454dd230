"""An ONNX model: goldens from ONNX Runtime or its own test data, and IREE's importer."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from shark.errors import StageError
from shark.frontends import specs
from shark.frontends.model import Example, Exported, Keep, Model, Native, Outputs
from shark.frontends.onnx.graph import random_operators
from shark.schema.inputs import TYPE_OF_DTYPE, InputSpec
from shark.schema.tensors import Array, in_numpy, type_of

_TAPPED_AT_ONCE = 400  # nodes, which bounds the memory that their values take
_PROVIDERS = {"cuda": "CUDAExecutionProvider", "rocm": "ROCMExecutionProvider"}


def _element_type(value: Any) -> str:
    kind = value.type.WhichOneof("value")
    if kind != "tensor_type":
        kind = str(kind).removesuffix("_type")
        raise StageError(f"unsupported: {value.name!r} is of kind {kind}; only tensors can be run")
    number = value.type.tensor_type.elem_type
    element = number and TYPE_OF_DTYPE.get(onnx.helper.tensor_dtype_to_np_dtype(number).name)
    if not element:
        name = onnx.TensorProto.DataType.Name(number).lower()
        raise StageError(f"unsupported: {value.name!r} has elements of type {name}")
    return str(element)


def _table_rows(graph: Any, name: str) -> int | None:
    """The rows of the embedding table that an input indexes, which bound its valid ids."""
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    aliases, rows = {name}, []
    for node in graph.node:
        if node.op_type in ("Reshape", "Cast", "Identity", "Unsqueeze", "DequantizeLinear"):
            if node.input[0] in aliases:
                aliases.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in aliases and node.input[0] in tables:
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            rows.append(tables[node.input[0]][axis])
    return min(rows, default=None)


class OnnxModel(Model):
    def __init__(self, proto: Any) -> None:
        self.proto, graph = proto, proto.graph
        names = collections.Counter(node.name for node in graph.node)
        for node in graph.node:  # a node's name becomes its location in the MLIR
            if not node.name or names[node.name] > 1:
                node.name = f"{node.op_type}_{node.output[0]}"
        weights = {tensor.name: tensor for tensor in graph.initializer}
        self.param_count = sum(math.prod(x.dims) for x in weights.values())
        self.output_names = [value.name for value in graph.output if _element_type(value)]

        def dims(value: Any) -> list[int | str | None]:
            return [
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
                for dim in value.type.tensor_type.shape.dim
            ]

        inputs = [value for value in graph.input if value.name not in weights]
        spec = specs.declared([(x.name, _element_type(x), dims(x)) for x in inputs])
        tensors = [
            dataclasses.replace(x, range=(0, n - 1)) if (n := _table_rows(graph, x.name)) else x
            for x in spec.tensors
        ]
        self.spec = InputSpec(tuple(tensors), spec.sizes)

    def adopt(self, examples: Sequence[Example]) -> None:
        """Take the inputs' sizes from the model's test data."""
        tensors, sizes = [], dict[str, tuple[int, ...]]()
        for index, tensor in enumerate(self.spec.tensors):
            dims: list[int | str] = []
            shapes = [example.inputs[index].shape for example in examples]
            for axis, seen in enumerate(zip(*shapes, strict=True)):
                declared = tensor.dims[axis] if axis < len(tensor.dims) else f"dim{axis}"
                if isinstance(declared, str):
                    if sizes.setdefault(declared, seen) != seen:
                        sizes[declared := f"{declared}_{index}"] = seen
                    dims.append(declared)
                else:
                    dims.append(seen[0])
            tensors.append(dataclasses.replace(tensor, dims=tuple(dims)))
        self.spec = InputSpec(tuple(tensors), sizes)
        self.examples, self.examples_only = examples, True

    def _session(
        self, threads: int = 0, provider: str = "CPUExecutionProvider", *, optimised: bool = False
    ) -> Any:
        options = onnxruntime.SessionOptions()
        if not optimised:  # its rewrites change the answers of some quantised graphs
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        return onnxruntime.InferenceSession(self.proto.SerializeToString(), options, [provider])

    @functools.cached_property
    def _reference(self) -> Any:
        return self._session()

    def _feed(self, inputs: Sequence[Array]) -> dict[str, Array]:
        for array in inputs:
            if not in_numpy(type_of(array)):
                raise StageError(f"unsupported: ONNX Runtime takes no {array.dtype} from NumPy")
        return dict(zip((tensor.name for tensor in self.spec.tensors), inputs, strict=True))

    def _call(self, session: Any, inputs: Sequence[Array]) -> Outputs:
        outputs = session.run(self.output_names, self._feed(inputs))
        return dict(zip(self.output_names, outputs, strict=True))

    def run(self, inputs: Sequence[Array]) -> Outputs:
        return self._call(self._reference, inputs)

    def random_operators(self) -> list[str]:
        return random_operators(self.proto)

    def export(self, shape: str, folder: Path) -> Exported:
        from shark.frontends.onnx.export import export_proto

        return export_proto(self.proto, self.spec, shape, folder)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        from shark.frontends.onnx.export import as_imported

        self.proto = as_imported(self.proto, self.spec, shape)
        graph, feed = self.proto.graph, self._feed(inputs)
        nodes, own = (
            [x for x in graph.node if x.name and x.op_type != "Constant"],
            len(graph.output),
        )
        for start in range(0, len(nodes), _TAPPED_AT_ONCE):
            group = nodes[start : start + _TAPPED_AT_ONCE]
            names = [name for node in group for name in node.output if name]
            graph.output.extend(
                onnx.ValueInfoProto(name=x) for x in names if x not in self.output_names
            )
            values = dict(zip(names, self._session().run(names, feed), strict=True))
            del graph.output[own:]
            for node in group:
                arrays = [values[name] for name in node.output if name]
                if all(getattr(x, "dtype", np.dtype(object)).name in TYPE_OF_DTYPE for x in arrays):
                    keep(node.name, arrays)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        session = None
        if (provider := _PROVIDERS.get(device)) in onnxruntime.get_available_providers():
            with contextlib.suppress(RuntimeError):  # built for a GPU that is not here
                options: Any = (provider, {"use_tf32": int(tf32)} if device == "cuda" else {})
                session = self._session(threads, options, optimised=True)
        session = session or self._session(threads, optimised=True)
        place = device if provider in session.get_providers() else "cpu"
        return Native(functools.partial(self._call, session), place)
