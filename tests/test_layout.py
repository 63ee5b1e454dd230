"""The direction of imports, and what stays unloaded."""

import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "shark"
LAYERS = (
    ("catalog", "store", "frontends", "toolchain"),
    ("verify", "bench"),
    ("report",),
    ("pipeline",),
    ("plugin", "api", "rootdir"),
    ("cli", "__init__", "__main__"),
)
HEIGHT = {name: height for height, names in enumerate(LAYERS, 1) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_imports_point_down():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = HEIGHT.get(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), 0)
        for name in imports(path):
            top, part, *_ = f"{name}.".split(".")
            if top in ("tank", "tests") or (top == "shark" and HEIGHT.get(part, 0) > own):
                wrong.append(f"{path.name} imports {name}")
    assert not wrong


def test_one_module_starts_processes():
    starters = [x.name for x in PACKAGE.rglob("*.py") if "subprocess.Popen" in x.read_text()]
    assert starters == ["process.py"]


def test_collection_and_help_load_nothing_heavy():
    code = "import sys, shark.plugin, shark.cli; shark.cli._parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "scipy", "fsspec", "torch", "iree.runtime"} & {*loaded.stdout.split()}
