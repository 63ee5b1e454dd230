"""Write architectures.csv: a tiny seeded model of each architecture that transformers has.

    python tank/make_architectures.py

A row that is there already keeps its marks. An architecture that cannot be built and called
in torch gets a comment in place of a row, with the reason.
"""

import csv
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path

import huggingface_hub
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from shark.errors import UsageError
from shark.frontends.torch import sources
from shark.frontends.torch.transformers import load_module
from shark.schema.source import parse_source

LIST = Path(__file__).with_name("architectures.csv")
_COLUMNS = ("model_name", "framework", "source", "inputs", "timeout", "tags")
# One size for each, so that a row has only a static case.
_SIZES = {"batch": 2, "seq": 12, "target": 5, "samples": 4000, "frames": 64}
_MOST_PARAMETERS = 6_000_000
_STAGE_S = 300

Cells = dict[str, str]


def row_for(name: str) -> Cells | str:
    """The cells of an architecture's row, or why it has none."""
    text = f"config:{name}?tiny=true"
    source = parse_source(text)
    try:
        with torch.device("meta"):
            count = sum(each.numel() for each in load_module(source, Path()).parameters())
        if count > _MOST_PARAMETERS:
            return f"stays large: {count} parameters"
        tensors = sources.load(source, Path()).spec.tensors
    except ImportError as error:
        return f"needs a package: {_in_short(error)}"
    except UsageError as error:
        return f"unknown input: {_in_short(error)}"
    except Exception as error:
        return f"does not run once shrunk: {_in_short(error)}"
    used = {dimension for tensor in tensors for dimension in tensor.dims}
    return {
        "model_name": name,
        "framework": "torch",
        "source": text,
        "inputs": " ".join(f"{key}={size}" for key, size in _SIZES.items() if key in used),
        "timeout": str(_STAGE_S),
        "tags": " ".join(["seeded", *_kinds(tensor.name for tensor in tensors)]),
    }


def _kinds(inputs: Iterable[str]) -> list[str]:
    """What it is given. A model of text and images may be given only text."""
    kinds = {"ids": "text", "pixel": "vision", "input_values": "speech", "features": "speech"}
    return sorted({kind for name in inputs for word, kind in kinds.items() if word in name})


def _in_short(error: Exception) -> str:
    return textwrap.shorten(str(error).rpartition("Error: ")[2], 90, placeholder=" …")


def write_list(path: Path, names: Iterable[str]) -> None:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    known = csv.DictReader(line for line in lines if not line.startswith("#"))
    before = {row["model_name"]: row for row in known}
    made = {name: row_for(name) for name in sorted(names)}
    rows = [before.get(name, {}) | row for name, row in made.items() if isinstance(row, dict)]
    columns = dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)])
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"# From make_architectures.py, with transformers {transformers.__version__}\n")
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        file.writelines(f"# {name}: {why}\n" for name, why in made.items() if isinstance(why, str))
    print(f"{path}: rows for {len(rows)} of {len(made)} architectures")


if __name__ == "__main__":
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # some models fetch a kernel as they load
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    write_list(LIST, MODEL_MAPPING_NAMES)
