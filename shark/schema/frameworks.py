"""The framework table. Each row has a folder of the same name in shark/frontends/."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Framework:
    packages: tuple[str, ...]  # installed by the extra of the framework's name
    schemes: tuple[str, ...] = ("py",)  # the `scheme:` sources that it loads
    suffixes: tuple[str, ...] = ()  # the saved files that it loads, as contents.py names them
    folders: bool = False  # whether it loads a folder
    # A further package that one kind of source needs, and the extra that installs it.
    also_needs: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    to_onnx: tuple[str, ...] = ()  # what its route to ONNX needs, if it has one
    converts: bool = False  # loading a source converts it, which is worth doing only once
    loads_in_one_thread: bool = False  # so a process that holds a model can fork
    dtypes: bool = False  # whether the dtype column can change a model's type
    differentiates: bool = False  # its frontend has a gradients.py, for #grad
    runs: bool = True  # False if it cannot run a model: the row's data must then have the goldens
    # The worker's function that makes an entry, for each task that has one of its own.
    builders: Mapping[str, str] = field(default_factory=dict)


# Of two frameworks that load the same kind of source, the first is its default.
FRAMEWORKS = {
    "torch": Framework(
        ("torch", "iree-turbine"),
        schemes=("hf", "config", "torchvision", "timm", "py"),
        suffixes=(".pt2", ".pt", ".pth"),
        also_needs={
            "hf": ("transformers", "torch"),
            "config": ("transformers", "torch"),
            "torchvision": ("torchvision", "vision"),
            "timm": ("timm", "vision"),
        },
        to_onnx=("onnxscript", "onnxruntime"),
        loads_in_one_thread=True,
        dtypes=True,
        differentiates=True,
        builders={"generate": "shark.frontends.torch.generate:build"},
    ),
    "tf": Framework(
        ("tensorflow", "tf2onnx"),
        schemes=("keras", "py"),
        suffixes=(".keras", ".h5", ".pb"),
        folders=True,
        to_onnx=("onnxruntime",),
    ),
    "tflite": Framework(
        ("ai-edge-litert", "tosa-converter-for-tflite"),
        schemes=("keras", "py"),
        suffixes=(".tflite", ".keras", ".h5", ".pb"),
        folders=True,
        also_needs=dict.fromkeys(("keras", ".keras", ".h5", ".pb", "folder"), ("tensorflow", "tf")),
        converts=True,
    ),
    "onnx": Framework(
        ("onnx", "onnxruntime"), suffixes=(".onnx",), folders=True, loads_in_one_thread=True
    ),
    "jax": Framework(("jax", "jaxlib"), dtypes=True, differentiates=True),
    "mlir": Framework(
        (),
        schemes=(),
        suffixes=(".mlir", ".mlirbc"),
        runs=False,
        builders={"": "shark.frontends.mlir.entry:build"},
    ),
}
