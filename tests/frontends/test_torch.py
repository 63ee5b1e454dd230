import json

import numpy as np
import pytest
import torch

import shark

RECIPE = """
import torch
from scale import SCALE

class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def forward(self, x):
        return {"z": self.first(x) * SCALE, "a": self.second(x)}

def make():
    return Pair(), torch.randn(2, 8)
"""


def test_a_recipe_with_named_outputs_is_checked_timed_and_profiled(suite):
    (suite.root / "recipe.py").write_text(RECIPE)
    (suite.root / "scale.py").write_text("SCALE = 2")
    suite.row("m", source="py:recipe:make")
    words = ["--benchmark", "--onnx_bench", "--num_iterations=1", "--dispatch_benchmarks=All"]
    result = suite.case("m", *words, "--layer_gap=torch")
    assert result.outcome == "passed", result.message
    assert {line.layers[0] for line in result.gap.lines} == {"first", "second"}
    again = suite.case("m", "--benchmark", "--engines=onnxruntime", "--num_iterations=1")
    assert again.timings[0].median and not any("save_onnx" in x for x in again.commands)
    sets = len({each.input_set for each in result.accuracy})
    assert sets >= 2 and [each.name for each in result.accuracy] == ["z", "a"] * sets
    assert [(x.engine, x.comparable, x.iterations) for x in result.timings] == [
        (engine, True, 1) for engine in ("torch", "shark_python", "shark_iree_c", "onnxruntime")
    ]
    assert len({timing.threads for timing in result.timings}) == 1
    assert {"first", "second"} <= {x for each in result.profile.dispatches for x in each.layers}
    (suite.root / "scale.py").write_text("SCALE = 3")
    assert "scale.py has changed" in suite.shark("status").output


def test_a_seeded_transformer_passes_at_two_sizes_with_torchs_flop_count(suite):
    sizes = "num_hidden_layers=1&hidden_size=256&num_attention_heads=2&vocab_size=99"
    suite.row(
        "m", source=f"config:bert?{sizes}&intermediate_size=1024", inputs="batch=1/2 seq=16/9"
    )
    result = suite.case("m", shape="dynamic")
    assert (result.outcome, result.sizes, result.tags) == ("passed", 2, ("seeded",))
    suite.shark("analyze", "m", "--compile_only")
    [data] = suite.root.glob("shark_analysis/*/analysis.json")
    products = 2 * (16 * (4 * 256**2 + 2 * 256 * 1024) + 2 * 16**2 * 256 + 256**2)
    assert json.loads(data.read_text())["total"]["flops"] == pytest.approx(products, rel=0.02)


def test_a_saved_program_keeps_its_dynamic_dimension(suite):
    batch = ({0: torch.export.Dim("batch", max=8)},)
    program = torch.export.export(torch.nn.Linear(4, 4), (torch.randn(2, 4),), dynamic_shapes=batch)
    torch.export.save(program, suite.root / "m.pt2")
    assert [x["outcome"] for x in suite.shark("check", "m.pt2").results] == ["passed"] * 2


def test_the_python_api_on_a_module(suite):
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Dropout())
    x = torch.randn(2, 4)
    [result] = shark.check(module, x, cache=suite.cache)
    assert result.accuracy[0].max_error < 1e-5 and module.training
    compiled = shark.compile(module, inputs="x:f32[n,4] n=2/5", dynamic=True, cache=suite.cache)
    x = torch.randn(3, 4)
    np.testing.assert_allclose(compiled(x.numpy()), module[0](x).detach(), atol=1e-5)
    with pytest.raises(shark.CheckFailed, match="inputs are unknown"):
        shark.check(module, cache=suite.cache)


def test_a_baseline_that_cannot_reach_the_device_is_labelled(suite, vulkan):
    from tests import graphs

    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", atol="1e-3")
    baseline = suite.case("m", "--benchmark", "--num_iterations=1", device="vulkan").timings[0]
    assert (baseline.comparable, baseline.note) == (False, "ran on cpu, not vulkan")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs torch with a CUDA GPU")
def test_a_cuda_baseline_runs_on_the_gpu_without_autograd():
    from shark.frontends.torch.model import TorchModel

    seen, layer = [], torch.nn.Linear(4, 4)
    layer.register_forward_hook(lambda _, __, y: seen.append((y.is_cuda, y.requires_grad)))
    native = TorchModel(layer).native(1, "cuda", tf32=True)
    assert isinstance(native.call([np.ones(4, np.float32)])["output"], np.ndarray)
    assert seen == [(True, False)] and torch.backends.cuda.matmul.allow_tf32


def test_a_baseline_runs_without_autograd():
    from shark.frontends.torch.model import TorchModel

    seen, layer = [], torch.nn.Linear(4, 4)
    layer.register_forward_hook(lambda _, __, y: seen.append(y.is_inference()))
    TorchModel(layer).native(1, "cpu", tf32=False).call([np.ones(4, np.float32)])
    assert seen == [True]
