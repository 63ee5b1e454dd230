"""TensorFlow's own files: a Keras model, a SavedModel and a frozen graph."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf
from google.protobuf.message import DecodeError

from shark.errors import UsageError
from shark.frontends.data.arrays import require_file
from shark.schema import contents
from shark.text import excerpt

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_NOT_OUTPUTS = ("Const", "Placeholder", "PlaceholderWithDefault")


def keras_model(path: Path, suffix: str) -> Any:
    try:
        if suffix == ".h5":
            with h5py.File(path) as file:
                if "model_config" not in file.attrs:
                    raise UsageError(contents.refusal("weights", path))
        with tempfile.TemporaryDirectory() as scratch:  # Keras tells the format by the name
            named = Path(scratch, "model" if path.is_dir() else f"model{suffix}")
            named.symlink_to(path.resolve())
            return keras.saving.load_model(named, compile=False, safe_mode=True)
    except (OSError, TypeError, ValueError, NotImplementedError) as error:
        # Its messages hold the whole configuration, and end with the cause.
        cause = str(error).rpartition("Exception encountered: ")[2].split(". ")[0]
        raise UsageError(
            f"Keras cannot load {path}: {excerpt(cause, 2)}\nfor a model with layers of your own, "
            "write a recipe that imports them and returns keras.saving.load_model(PATH), "
            "then run: shark check py:recipe:make"
        ) from error


def saved_model(folder: Path) -> Any:
    try:
        saved = tf.saved_model.load(str(folder))
    except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise UsageError(f"TensorFlow cannot load {folder}: {excerpt(str(error), 3)}") from error
    if not saved.signatures:
        raise UsageError(
            f"{folder} was saved without a signature; save it again with "
            "tf.saved_model.save(model, FOLDER, signatures=function.get_concrete_function(...)), "
            "or write a recipe that returns one of its functions and an example of its input"
        )
    return saved


def frozen_graph(path: Path) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A function of its placeholders, and those. Its outputs are the values that no node reads."""
    try:
        graph_def = tf.compat.v1.GraphDef.FromString(require_file(path).read_bytes())
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    except (DecodeError, ValueError, tf.errors.OpError) as error:
        raise UsageError(f"{path} is not a graph that loads: {excerpt(str(error), 3)}") from error
    if any(node.op in _VARIABLES for node in graph_def.node):
        raise UsageError(
            f"{path} has variables and not their values; freeze it with "
            "tf.compat.v1.graph_util.convert_variables_to_constants, or give a SavedModel"
        )
    read = {name.lstrip("^").partition(":")[0] for node in graph_def.node for name in node.input}
    ops = [whole.graph.get_operation_by_name(node.name) for node in graph_def.node]
    inputs = {op.name: op.outputs[0] for op in ops if op.type == "Placeholder" and op.name in read}
    ends = (op for op in ops if op.name not in read and op.type not in _NOT_OUTPUTS)
    outputs = {x.name.removesuffix(":0"): x for op in ends for x in op.outputs}
    if not inputs or not outputs:
        raise UsageError(f"{path} is a graph with no {'outputs' if inputs else 'placeholders'}")
    pruned = whole.prune(list(inputs.values()), outputs)
    return lambda **named: pruned(*(named[name] for name in inputs)), inputs
