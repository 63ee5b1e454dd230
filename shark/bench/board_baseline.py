"""A baseline that is timed on the board that runs the module. `on_board.py` is the board's side."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from shark.bench import stats
from shark.bench.stats import Plan
from shark.bench.timed import Sampled
from shark.errors import MissingFramework, StageError
from shark.schema import tensors
from shark.system.journal import Journal
from shark.toolchain import flags
from shark.toolchain.board import Board
from shark.toolchain.module import Module

ENGINES = {"onnx": "ONNX Runtime", "tflite": "LiteRT"}  # by the kind of file that each loads
_SCRIPT = Path(__file__).with_name("on_board.py")


def require(engine: str, board: Board, journal: Journal) -> None:
    name, python = board.address.name, board.address.python
    if engine not in ENGINES:
        raise MissingFramework(f"on a board, a baseline is {' or '.join(ENGINES.values())}")
    visit = board.launch()
    if visit.run([python, str(visit.reads(_SCRIPT)), engine], journal, python).status:
        raise MissingFramework(f"{name} has no {python} that imports {ENGINES[engine]}")


def sampler(
    engine: str, model: Path, module: Module, board: Board, scratch: Path, journal: Journal
) -> Callable[[Plan], Sampled]:
    def sample(plan: Plan) -> Sampled:
        visit, saved = board.launch(), scratch / "outputs.npz"
        inputs = [
            (str(visit.reads(module.entry.path / x.file)), tensors.dtype_of(x.type).name, x.shape)
            for x in module.program.timed_set.inputs
        ]
        job = {
            **dataclasses.asdict(plan),
            "least_warmup": stats.LEAST_WARMUP_S,
            "model": str(visit.reads(model)),
            "inputs": inputs,
            "outputs": str(visit.writes(saved)),
            "threads": flags.threads(module.device, module.run_flags),
        }
        argv = [board.address.python, str(visit.reads(_SCRIPT)), engine, json.dumps(job)]
        finished = visit.run(argv, journal, ENGINES[engine], timed=True)
        if finished.status:
            last_words = finished.stderr.strip().rpartition("\n")[2]
            raise StageError(f"{ENGINES[engine]} failed on {board.address.name}: {last_words}")
        with np.load(saved) as arrays:
            outputs = [tensors.save(scratch, f"{x}.bin", "", arrays[x]) for x in arrays]
        return Sampled(
            samples=json.loads(finished.stdout.splitlines()[-1]),
            device="cpu",
            outputs=outputs,
            peak_bytes=finished.peak_bytes,
        )

    return sample
