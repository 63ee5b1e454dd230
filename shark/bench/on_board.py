"""Times ONNX Runtime or LiteRT on a board, whose Python may be old and has nothing else of ours.

python on_board.py ENGINE          fails unless the engine can be imported
python on_board.py ENGINE JOB      saves the outputs, and prints the seconds of each call
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np


def engine_module(engine: str) -> Any:
    if engine == "onnx":
        return importlib.import_module("onnxruntime")
    earlier = "tflite_runtime"  # LiteRT's name on many boards
    package = earlier if importlib.util.find_spec(earlier) else "ai_edge_litert"
    return importlib.import_module(f"{package}.interpreter")


def onnx(library: Any, model: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
    options = library.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = library.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {each.name: inputs[n] for n, each in enumerate(session.get_inputs())}
    return lambda: session.run(None, feed)


def tflite(library: Any, model: str, inputs: list[Any], threads: int) -> Callable[[], Any]:
    interpreter = library.Interpreter(model_path=model, num_threads=threads)
    given = [each["index"] for each in interpreter.get_input_details()]
    taken = [each["index"] for each in interpreter.get_output_details()]
    for n, index in enumerate(given):
        interpreter.resize_tensor_input(index, inputs[n].shape)
    interpreter.allocate_tensors()

    def call() -> Any:
        for n, index in enumerate(given):
            interpreter.set_tensor(index, inputs[n])
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in taken]

    return call


def repeat(call: Callable[[], Any], count: float, budget: float | None) -> list[float]:
    samples: list[float] = []
    deadline = time.perf_counter() + (budget or math.inf)
    while len(samples) < count and time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return samples


def main(engine: str, job: Any) -> None:
    inputs = [np.fromfile(file, dtype).reshape(shape) for file, dtype, shape in job["inputs"]]
    load = onnx if engine == "onnx" else tflite
    call = load(engine_module(engine), job["model"], inputs, job["threads"])
    np.savez(job["outputs"], *call())
    spent = sum(repeat(call, job["warmup"], job["warmup_budget"]))
    if job["warmup_budget"] and spent < job["least_warmup"]:
        repeat(call, math.inf, job["least_warmup"] - spent)
    print(json.dumps(repeat(call, job["iterations"], job["budget"])))


if __name__ == "__main__":
    if sys.argv[2:]:
        main(sys.argv[1], json.loads(sys.argv[2]))
    else:
        engine_module(sys.argv[1])
