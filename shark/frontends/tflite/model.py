"""A TFLite model: goldens from the reference kernels, and TOSA for IREE."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from shark.errors import UsageError
from shark.frontends import specs
from shark.frontends.model import Exported, Keep, Model, Native, Outputs
from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array

# The default kernels round differently: up to 34 steps on int8 MobileNetV2.
_REFERENCE = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}


def _invoke(interpreter: Any, inputs: Sequence[Array]) -> Outputs:
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return {x["name"]: interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()}


class TFLiteModel(Model):
    no_dynamic = "TFLite models are converted at one size"
    redraws = False  # a new interpreter starts a seeded operator again

    def __init__(self, content: bytes) -> None:
        from ai_edge_litert import schema_py_generated as schema

        self.content = content
        self.reference = self._interpreter(**_REFERENCE)
        self.spec = specs.declared(
            [
                (x["name"], TYPE_OF_DTYPE[x["dtype"].__name__], x["shape"].tolist())
                for x in self.reference.get_input_details()
            ]
        )
        flat = schema.Model.GetRootAs(content)
        tensors = map(flat.Subgraphs(0).Tensors, range(flat.Subgraphs(0).TensorsLength()))
        self.param_count = sum(
            int(x.ShapeAsNumpy().prod())
            for x in tensors
            if x.ShapeLength() and flat.Buffers(x.Buffer()).DataLength()
        )

    def _interpreter(self, **options: Any) -> Any:
        try:
            interpreter = Interpreter(model_content=self.content, **options)
        except ValueError as error:
            raise UsageError(f"not a TFLite model: {error}") from error
        interpreter.allocate_tensors()
        return interpreter

    def run(self, inputs: Sequence[Array]) -> Outputs:
        # Nothing but a new interpreter puts every kind of variable back.
        return _invoke(self._interpreter(**_REFERENCE), inputs)

    def random_operators(self) -> list[str]:
        names = {operator["op_name"] for operator in self.reference._get_ops_details()}
        return sorted(x for x in names if "RANDOM" in x.upper() or "MULTINOMIAL" in x.upper())

    def export(self, shape: str, folder: Path) -> Exported:
        import tosa_converter_for_tflite as converter

        from shark.frontends.weights import split_constants

        with tempfile.TemporaryDirectory() as scratch:
            tosa = Path(scratch, "model.mlirbc")  # IREE cannot parse the converter's text
            converter.tflite_flatbuffer_to_tosa_mlir(
                str(self.save_for_timing(Path(scratch))),
                str(tosa),
                converter.TosaConverterOutputFormat.Bytecode,
                converter.TosaConverterDebugInfo.Enable,
            )
            return split_constants(tosa.read_bytes(), "tosa", shape, folder)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        interpreter = self._interpreter(**_REFERENCE, experimental_preserve_all_tensors=True)
        _invoke(interpreter, inputs)
        names = {each["index"]: each["name"] for each in interpreter.get_tensor_details()}
        for operator in interpreter._get_ops_details():
            arrays = [interpreter.get_tensor(index) for index in operator["outputs"]]
            keep(names[operator["outputs"][0]].partition(";")[0], arrays)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        return Native(functools.partial(_invoke, self._interpreter(num_threads=threads)), "cpu")

    def save_for_timing(self, folder: Path) -> Path:
        path = folder / "model.tflite"
        path.write_bytes(self.content)
        return path
