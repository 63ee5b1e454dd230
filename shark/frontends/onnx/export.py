"""From an ONNX graph to MLIR and weights, with IREE's importer."""

import contextlib
import copy
from pathlib import Path
from typing import Any

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.import_onnx.importer_externalization_overrides import (
    IREENodeImporter,
    ParamData,
)

from shark.frontends.model import Exported
from shark.frontends.onnx.files import load_weights
from shark.frontends.onnx.graph import opset_of, set_inputs
from shark.frontends.weights import save_mlir
from shark.schema.entry import SCOPE
from shark.schema.inputs import InputSpec

_OLDEST_OPSET = 17  # IREE lowers few of the operators' earlier forms


def export_proto(imported: Any, shape: str, folder: Path) -> Exported:
    """As `iree-import-onnx --externalize-params`, which would drop the nodes' names."""
    model = onnx.shape_inference.infer_shapes(imported, data_prop=True)
    load_weights(model)
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=ir.Context()).operation
    archive = folder / f"{shape}.irpa"
    parameters = ParamData(
        param_bit_threshold=None,
        num_elements_threshold=100,
        params_scope=SCOPE,
        data_dir=str(folder),
        param_path=str(archive),
        input_index_threshold=None,
    )
    importer = IREENodeImporter.define_function(info.main_graph, module, parameters)
    importer.import_all()
    _declare_results(module)
    mlir = save_mlir(module, folder / f"{shape}.mlir")
    if not importer.globals:
        return Exported(mlir, "onnx", None)
    importer.save_params()
    return Exported(mlir, "onnx", archive)


def _declare_results(module: Any) -> None:
    """An operator that the importer expands can have sizes where the graph's output has names."""
    main = ir.SymbolTable(module)["main"]
    block = main.regions[0].blocks[0]
    returned = [each.type for each in block.operations[len(block.operations) - 1].operands]
    kind = ir.FunctionType.get([each.type for each in block.arguments], returned, module.context)
    main.attributes["function_type"] = ir.TypeAttr.get(kind, module.context)


def as_imported(proto: Any, spec: InputSpec, shape: str) -> Any:
    """The graph that IREE is given. Raising its opset can add nodes and change shapes."""
    model = copy.deepcopy(proto)
    model.graph.name = "main"
    set_inputs(model, spec, spec.dynamic if shape == "dynamic" else ())
    if 0 < opset_of(model) < _OLDEST_OPSET:
        with contextlib.suppress(RuntimeError):  # ONNX cannot convert it: let IREE try it as it is
            model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    return model
