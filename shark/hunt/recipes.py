"""A hunt's program as a recipe and its row, which are all that the pipeline sees of it."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shark.catalog.read import make_row
from shark.schema.hunt import Chain, Operand, Step
from shark.schema.inputs import TYPES
from shark.schema.row import COLUMNS, Row

_LARGEST_SIZE = 40
# A wrong answer is to be beyond doubt, so these are far wider than a model's. By the coarsest type.
_TOLERANCES = {"bf16": "0.1", "f16": "0.03", "": "0.003"}
_ONNX_TYPES = {"f32": "float", "f64": "double"}
_IMPORTS = {
    "onnx": "import numpy as np\nimport onnx.parser",
    "torch": "import numpy as np\nimport torch",
    "jax": """import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}""",
}


def cells(chain: Chain, module: str) -> dict[str, str]:
    """Those of its row, given the name under which its recipe is imported."""
    types = {each.type for step in chain.steps for each in (*step.operands, *step.results)}
    tolerance = next(x for name, x in _TOLERANCES.items() if name in types or not name)
    return {
        "framework": chain.framework,
        "source": f"py:{module}:model",
        "inputs": _inputs_cell(chain) if chain.shape == "dynamic" else "",
        "rtol": tolerance,
        "atol": tolerance,
        "tags": "self-contained",
    }


def row_of(texts: Mapping[str, str], home: Path) -> Row:
    return make_row({name: COLUMNS[name].parse(x) for name, x in texts.items() if x}, home)


def _inputs_cell(chain: Chain) -> str:
    tensors = [f"{each.name}:{each.type}[{_dims(each, chain)}]" for each in chain.inputs]
    sizes = sorted({x for each in chain.inputs for x in each.shape if x in chain.free_sizes})
    return " ".join([*tensors, *(f"n{x}={x}/1..{max(_LARGEST_SIZE, x + 1)}" for x in sizes)])


def _dims(operand: Operand, chain: Chain) -> str:
    return ",".join(f"n{x}" if x in chain.free_sizes else str(x) for x in operand.shape)


def recipe(chain: Chain) -> str:
    """The text of a module whose `model()` returns the program and an example of its inputs."""
    if chain.framework == "onnx":
        body, model = f'\nGRAPH = """\n{onnx_text(chain)}"""', "onnx.parser.parse_model(GRAPH)"
    else:
        body, model = f"\n\n{_function(chain)}", "program"
    lines = [f"{x.name} = {array_text(x, chain.framework)}" for x in chain.inputs]
    if any(not each.values for each in chain.inputs):
        lines.insert(0, "rng = np.random.default_rng(0)")
    lines.append(f"return {model}, [{_names(chain.inputs)}]")
    text = f"{body}\n\n\ndef model():\n" + textwrap.indent("\n".join(lines), "    ")
    # Of the imports, only what is used.
    imports = [
        line
        for line in _IMPORTS[chain.framework].split("\n")
        if " as " not in line or re.search(rf"\b{line.split()[-1]}\.", text)
    ]
    if chain.framework != "onnx" and (odd := sorted({*re.findall(r"\b(inf|nan)\b", text)})):
        imports.insert(0, f"from math import {', '.join(odd)}\n")
    return "\n".join([*imports, text, ""])


def array_text(operand: Operand, framework: str) -> str:
    (low, high), shape, dtype = operand.span, operand.shape, TYPES[operand.type]
    if operand.values:
        values = str(np.reshape(operand.values, shape).tolist())
    elif operand.type.startswith(("i", "ui")):
        values = f"rng.integers({low:.0f}, {high + 1:.0f}, {shape})"
    else:
        values = f"rng.uniform({low:g}, {high:g}, {shape})"
    if framework == "torch":
        return f"torch.tensor({values}, dtype=torch.{dtype})"
    return f'{"jnp" if framework == "jax" else "np"}.array({values}, "{dtype}")'


def _names(operands: Sequence[Operand]) -> str:
    return ", ".join(each.name for each in operands)


def _lines(step: Step) -> list[str]:
    results = f"[{_names(step.results)}]" if step.gives_list else _names(step.results)
    return [*step.constants, f"{results} = {step.call}"]


def _function(chain: Chain) -> str:
    lines = [line for step in chain.steps for line in _lines(step)]
    lines.append(f"return {_names(chain.steps[-1].results)}")
    return f"def program({_names(chain.inputs)}):\n" + textwrap.indent("\n".join(lines), "    ")


def onnx_text(chain: Chain) -> str:
    """In ONNX's own text format. The sizes of the outputs are left to its shape inference."""

    def declared(operand: Operand, dims: str) -> str:
        element = _ONNX_TYPES.get(operand.type, TYPES[operand.type])
        return f"{element}[{dims}] {operand.name}" if dims else f"{element} {operand.name}"

    inputs = ", ".join(declared(each, _dims(each, chain)) for each in chain.inputs)
    outputs = ", ".join(declared(x, ",".join("?" * len(x.shape))) for x in chain.steps[-1].results)
    body = textwrap.indent("\n".join(x for step in chain.steps for x in _lines(step)), "  ")
    header = f'<ir_version: 10, opset_import: ["": {chain.opset}]>'
    return f"{header}\nmain ({inputs}) => ({outputs}) {{\n{body}\n}}\n"
