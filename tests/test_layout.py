"""The shape of the package, as docs/architecture.md describes it."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

from shark.schema.frameworks import FRAMEWORKS
from shark.schema.names import DEVICES, device_kind
from shark.toolchain.devices import BACKENDS

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "shark"
# Imports point down this list, or stay on their line.
LAYERS = (
    ("cli", "plugin", "api", "compiled", "rootdir", "__init__", "__main__"),
    ("hunt",),
    ("diagnose",),
    ("runs",),
    ("report",),
    ("pipeline",),
    ("verify", "bench"),
    ("catalog",),
    ("store",),
    ("graph",),
    ("frontends",),
    ("toolchain",),
    ("system",),
    ("schema", "settings", "errors", "text"),
)
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_names(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            for each in node.names:
                submodule = f"{node.module}.{each.name}"
                yield submodule if submodule in FILES else node.module
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


IMPORTS = {module: set(imported_names(path)) for module, path in FILES.items()}


def upward(imports):
    def depth(module):
        return DEPTH[f"{module}.__init__".split(".")[1]]

    return [
        f"{module} imports {name}"
        for module, names in imports.items()
        for name in names
        if name.split(".")[0] in ("tank", "tests")
        or (name in FILES and depth(name) < depth(module))
    ]


def test_imports_point_down():
    assert not upward(IMPORTS)
    assert upward({"shark.report.terminal": {"shark.runs.record"}})


def test_imports_make_no_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) >= FILES.keys()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter({**IMPORTS, "shark.errors": {"shark.settings"}}).prepare()


@pytest.mark.parametrize(
    ("text", "file"), [("subprocess.Popen", "children.py"), (', "-o", ', "compiler.py")]
)
def test_one_module_starts_processes_and_one_builds_compile_commands(text, file):
    assert [path.name for path in FILES.values() if text in path.read_text()] == [file]


def test_each_row_of_a_table_has_its_counterpart():
    runnable = [name for name, framework in FRAMEWORKS.items() if framework.runs]
    assert all(f"shark.frontends.{name}.sources" in FILES for name in runnable)
    assert list(BACKENDS) == list(DEVICES)
    assert all(device_kind(backend.driver) == kind for kind, backend in BACKENDS.items())


def test_collection_and_help_load_nothing_heavy():
    code = "import sys, shark.plugin, shark.cli; shark.cli._parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "scipy", "fsspec", "torch", "iree.runtime"} & {*loaded.stdout.split()}
