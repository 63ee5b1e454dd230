"""The files that torch's users hold, each told by what is in it."""

import dataclasses
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils import _pytree as pytree

from shark.catalog.read import read_rows
from shark.frontends import recipes
from shark.frontends.torch import script
from shark.schema.contents import kind_of
from tests.held import BOTH, STATIC, check, is_refused  # noqa: F401

# ruff: noqa: F811


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).eval()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2))
        self.dropout, self.head = nn.Dropout(), nn.Linear(36, 3)

    def forward(self, x):
        y = self.dropout(self.features(x).relu())
        return {"logits": self.head(y.view(y.size(0), y.size(1) * 9)) * 0.5}


class Unrolled(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(4, 4)

    def forward(self, x, gain: float = 2.0):
        hidden, steps = torch.zeros(x.size(0), 4), []
        for step in range(x.size(1)):
            hidden = torch.tanh(self.cell(x[:, step]) + hidden)
            if step % 2 == 0:
                steps.append(hidden * gain)
        return torch.stack(steps), hidden


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        return self.encoder(self.lstm(x)[0])


class Planting:
    def __reduce__(self):
        return Path.touch, (Path("planted").resolve(),)


def test_a_traced_module_passes_with_its_own_sizes_or_with_any_names(check):
    torch.jit.trace(Classifier().eval(), torch.randn(2, 3, 8, 8), strict=False).save("model.bin")
    assert check("model.bin") == STATIC
    assert check("model.bin", "--inputs=image:f32[n,3,8,8] n=2/3") == BOTH


def test_a_scripted_module_passes_with_its_loops_and_defaults(check):
    torch.jit.script(Unrolled()).save("scripted.pt")
    assert is_refused(check("scripted.pt"), "inputs are unknown")
    assert check("scripted.pt", "--inputs=x:f32[2,3,4]") == STATIC


@pytest.mark.long
@pytest.mark.parametrize("how", ["script", "trace"])
def test_recurrent_and_attention_layers_pass_however_they_were_saved(check, how):
    model = Sequence().eval()
    saved = (
        torch.jit.script(model)
        if how == "script"
        else torch.jit.trace(model, torch.randn(2, 3, 4), check_trace=False)
    )
    (torch.jit.freeze(saved) if how == "trace" else saved).save("m.pt")
    assert check("m.pt", "--inputs=x:f32[2,3,4]") == STATIC


def test_a_misread_script_is_not_blamed_on_iree_and_does_not_pass(check, monkeypatch):
    torch.jit.script(mlp()).save("m.pt")
    monkeypatch.setitem(script._IN_PYTHON, "aten::relu", torch.tanh)
    assert is_refused(check("m.pt", "--inputs=x:f32[2,8]"), "does not give its answers")


@dataclasses.dataclass
class Answer:
    logits: torch.Tensor


def test_an_exported_program_passes_under_any_name_and_without_its_output_class(check, suite):
    class Answering(nn.Module):
        def forward(self, x):
            return Answer(x.tanh())

    torch.export.register_dataclass(Answer, serialized_type_name="elsewhere.Answer")
    with Path("model.onnx").open("wb") as file:
        torch.export.save(torch.export.export(Answering(), (torch.randn(2, 8),)), file)
    pytree._deregister_pytree_node(Answer)
    assert check("model.onnx") == STATIC
    assert '"logits"' in (suite.root / "shark_check/results.jsonl").read_text()


def test_a_pickled_module_of_torchs_layers_passes_and_other_code_is_not_run(check):
    torch.save(mlp(), "whole.pth")
    assert check("whole.pth", "--inputs=x:f32[2,8]") == STATIC
    model = mlp()
    model.extra = Planting()
    torch.save(model, "planted.pth")
    torch.save({"state": Planting()}, "checkpoint.pt2")
    Path("plain.pkl").write_bytes(pickle.dumps(Planting()))
    for name in ("planted.pth", "checkpoint.pt2", "plain.pkl"):
        assert is_refused(check(name, "--inputs=x:f32[2,8]"), "py:recipe:make"), name
    assert not Path("planted").exists()


def test_weights_alone_are_refused_with_a_recipe_that_works(check, suite):
    state = mlp().state_dict()
    torch.save(state, "weights.pth")
    torch.save(state, "old.pt", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "model_state_dict": state}, "checkpoint.tar")
    safetensors.torch.save_file(state, "model.safetensors")
    for name in ("weights.pth", "old.pt", "checkpoint.tar", "model.safetensors"):
        refused = check(name)
        assert is_refused(refused, "has weights and no model", repr(name))
    code = "\n".join(x[2:] for x in refused[0].splitlines() if x.startswith("  "))
    scope = {"MyModel": mlp}
    exec(code, scope)
    assert torch.equal(scope["make"]()[0][0].weight, state["0.weight"])
    # In a list it costs its own row alone, and no mark excuses it.
    suite.row("weights", framework="", source="weights.pth", xfail_cpu="True")
    result = suite.case("weights")
    assert result.red and result.cause == "setup" and "load_state_dict" in result.message


def test_what_is_no_model_is_named(check):
    Path("runs/checkpoint-5").mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        Path("runs/checkpoint-5", name).write_text("{}")
    Path("notes.txt").write_text("\n\nnothing")
    Path("large.pt").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert is_refused(check("runs"), "such as runs/checkpoint-5")
    assert is_refused(check("notes.txt"), "holds no model")
    assert is_refused(check("large.pt"), "git lfs pull")
    assert kind_of(Path("absent.pt")) == ""


RECIPES = """
import numpy as np, onnx, torch
def module(): return torch.nn.ReLU(), torch.randn(2)
def function(): return torch.sin, torch.randn(2)
def graph(): return onnx.ModelProto()  # its module imports torch too
def flat(): return b"", np.ones(2)
def in_jax():
    import jax.numpy as jnp
    return lambda x: jnp.sin(x), np.ones(2)
def nothing(): return None
"""


def test_a_recipes_framework_is_told_by_what_it_returns(suite, check):
    Path("told.py").write_text(RECIPES)
    told = {
        "module": "torch",
        "function": "torch",
        "flat": "tflite",
        "in_jax": "jax",
        "nothing": "",
    }
    assert {name: recipes.tell(f"py:told:{name}", suite.root) for name in told} == told
    suite.row("graph", framework="", source="py:told:graph")
    assert read_rows(suite.list)[0].framework == "onnx"
