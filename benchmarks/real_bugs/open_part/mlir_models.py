"""MLIR models. Each comes with the same function in numpy, and with the arguments of one call."""

from collections.abc import Callable

import numpy as np

from benchmarks.real_bugs.bug import noise


def accumulate() -> tuple[str, Callable[..., np.ndarray], list[np.ndarray]]:
    text = """
    !matrix = tensor<4x4xf32>
    func.func @main(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
      %sum = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
      return %sum : !matrix
    }
    """
    return text, lambda a, b, c: a @ b + c, list(noise(3, 4, 4))
