"""What a worker's server imports, once, for all the rows that need it."""

import contextlib
import importlib
import os
import re
import sys

from shark.frontends.protocol import UNTIMED_ENVIRONMENT, Preload
from shark.schema.row import Row
from shark.schema.source import parse_source

# A frontend, its exporter, and what those import only when they are first called.
_MODULES = {
    "torch": (
        "shark.frontends.torch.sources",
        "shark.frontends.torch.export",
        "torch.export._trace",
        "torch.export._unlift",
        "torch._export.passes.replace_autocast_with_hop_pass",
        "torch._inductor.fx_passes.dedupe_symint_uses",
        "torch._inductor.sizevars",
        "torch._inductor.compiler_bisector",
        "torch.fx.experimental.validator",
        "sympy.tensor.tensor",
    ),
    "transformers": ("shark.frontends.torch.transformers", "transformers.modeling_utils"),
    "tf": (
        "shark.frontends.tf.sources",
        "shark.frontends.weights",
        "tf2onnx",
        "shark.frontends.onnx.model",
        "shark.frontends.onnx.export",
    ),
    "tflite": ("shark.frontends.tflite.sources", "shark.frontends.weights"),
    "onnx": ("shark.frontends.onnx.sources", "shark.frontends.onnx.export", "onnx.reference.ops"),
    "jax": ("shark.frontends.jax.sources", "shark.frontends.weights"),
    "mlir": ("shark.frontends.mlir.entry",),
    "hub": ("shark.frontends.hub", "huggingface_hub._snapshot_download"),
}
HUB: Preload = (f"{__name__}:load", "hub")


def of(row: Row) -> list[Preload]:
    """Each is loaded by a server forked from the one before."""
    names, kind = [row.framework], parse_source(row.source, row.home).kind
    if row.framework == "torch" and (kind in ("hf", "config") or _imports(row, "transformers")):
        names.append("transformers")
    if row.framework == "tflite" and (
        kind in ("keras", ".keras", "folder") or _imports(row, "keras|tensorflow")
    ):
        names = ["tf"]
    return [(f"{__name__}:load", name) for name in names if name in _MODULES]


def _imports(row: Row, libraries: str) -> bool:
    """Whether its recipe begins by importing one, with no earlier line that may configure it."""
    module = parse_source(row.source).recipe_module
    path = row.home / f"{module.replace('.', '/')}.py"
    if not (module and path.is_file()):
        return False
    plain = r'\s|""".*?"""|#[^\n]*\n|(import|from) (numpy|torch|os|sys|math|pathlib)\b[^\n;]*\n'
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return bool(re.match(rf"(?>{plain})*(import|from) ({libraries})\b", text, re.DOTALL))


def load(name: str) -> None:
    os.environ.update(UNTIMED_ENVIRONMENT)
    for module in _MODULES[name]:
        with contextlib.suppress(ImportError):  # a fork that needs it will say so
            importlib.import_module(module)
    if name == "torch" and "torch" in sys.modules:  # it lists its operators once, and slowly
        sys.modules["torch"].export.default_decompositions()
