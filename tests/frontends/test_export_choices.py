"""The `export` column: each choice changes the program, and not its answers."""

import re

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attention

from shark.frontends.torch import export, profile

torch.manual_seed(0)
Q, K = torch.randn(1, 4, 200, 8), torch.randn(1, 4, 30, 8)
MASK = (torch.rand(200, 30) > 0.3).index_fill(0, torch.tensor([5]), False)  # one row has nothing


class Calls(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def normed(conv, **options):
    norm = nn.BatchNorm2d(6, **options)
    for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return nn.Sequential(conv, norm).eval()


def linears(**options):
    return Calls(
        lambda x, a, b: a(x).sum(-1, True) * b(x), *(nn.Linear(8, n, **options) for n in (3, 5))
    )


@pytest.mark.parametrize(
    ("choice", "module", "gone"),
    [
        ("late-softmax", Calls(lambda q: attention(q, K, K, MASK.float(), scale=9)), "attention"),
        (
            "late-softmax",
            Calls(lambda q: attention(q, K[:, :2], K[:, 2:], enable_gqa=True)),
            "attention",
        ),
        ("attention-blocks", Calls(lambda q: attention(q, K, K, MASK)), "attention"),
        ("attention-blocks", Calls(lambda q: attention(q, K, K, MASK[:1])), "attention"),
        ("attention-blocks", Calls(lambda q: attention(q, q, q, is_causal=True)), "attention"),
        ("expand-powers", Calls(lambda x: x**3 + x**2), "pow"),
        ("fold-batch-norm", normed(nn.Conv2d(4, 6, 3, 2, groups=2)), "batch_norm"),
        ("fold-batch-norm", normed(nn.Conv2d(4, 6, 1, bias=False), affine=False), "batch_norm"),
        ("join-qkv", linears(), "linear_1"),
        ("join-qkv", linears(bias=False), "linear_1"),
    ],
)
def test_a_choice_keeps_the_answer(choice, module, gone):
    program = torch.export.export(module, (Q,))
    assert any(gone in node.name for node in program.graph.nodes)
    rewritten, idle = export.rewrite(program, [choice])
    assert not idle and not any(gone in node.name for node in rewritten.graph.nodes)
    torch.testing.assert_close(rewritten.module()(Q), module(Q), rtol=1e-4, atol=1e-4)


IMAGE = torch.randn(2, 32, 9, 12)


def rewritten_with(choices, module, x, **options):
    program, idle = export.rewrite(torch.export.export(module.eval(), (x,), **options), choices)
    return program, idle, program.graph_module.meta["export_choices"]


@pytest.mark.parametrize(
    ("choice", "layer"),
    [
        ("winograd", nn.Conv2d(32, 40, 3, padding=1)),
        ("winograd", nn.Conv2d(32, 32, 3, padding=(2, 0), bias=False)),
        ("winograd", nn.Conv2d(32, 32, 3, padding="same")),
        ("sliced-pools", nn.MaxPool2d(3, 2, 1)),
        ("sliced-pools", nn.MaxPool2d((2, 3))),
        ("sliced-depthwise", nn.Conv2d(32, 32, (3, 2), (2, 1), (1, 0), groups=32)),
    ],
)
def test_a_window_gives_the_same_answer_at_any_batch(choice, layer):
    module = Calls(lambda x, inner: inner(x).view(x.size(0), -1), layer)
    batch = ({0: torch.export.Dim.DYNAMIC},)
    program, idle, made = rewritten_with([choice], module, IMAGE, dynamic_shapes=batch)
    assert (idle, made) == ([], {choice})
    assert not any(re.search("conv|pool", node.name) for node in program.graph.nodes)
    other = torch.randn(3, 32, 9, 12)
    torch.testing.assert_close(program.module()(other), module(other), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "x", "chosen"),
    [
        (Calls(lambda q: attention(q, K, K) ** 2), Q, {"late-softmax", "expand-powers"}),
        (Calls(lambda q: attention(q, K, K)), torch.randn(1, 4, 512, 8), {"attention-blocks"}),
        (normed(nn.Conv2d(32, 6, 3)), IMAGE, {"fold-batch-norm"}),  # too few channels
        (nn.Conv2d(32, 32, 3, stride=2), IMAGE, set()),
        (nn.Conv2d(32, 64, 3, groups=32), IMAGE, set()),
        (nn.Conv2d(32, 32, 3).half(), IMAGE.half(), set()),
        (nn.MaxPool2d(2, ceil_mode=True), IMAGE, set()),
    ],
)
def test_fast_makes_the_choices_that_suit_the_model(module, x, chosen):
    program, idle, made = rewritten_with(["fast"], module, x)
    assert (idle, made) == ([], chosen)
    torch.testing.assert_close(program.module()(x), module(x), rtol=1e-4, atol=1e-4)


def test_the_late_sum_of_attention_does_not_overflow_f16():
    values = torch.full((1, 1, 300, 8), 300.0).half()
    module = Calls(lambda v: attention(v * 0, v, v))
    assert torch.equal(rewritten_with(["fast"], module, values)[0].module()(values), values)


CNN = """
import torch
from torch import nn

def make():
    layers = nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.MaxPool2d(2)
    return nn.Sequential(*layers), torch.randn(1, 32, 7, 7)
"""


@pytest.mark.slow
def test_a_result_records_all_that_fast_chose(suite):
    (suite.root / "recipe.py").write_text(CNN)
    suite.row("m", source="py:recipe:make", export="fast", flags="fast", atol="1e-5")
    result = suite.case("m")
    assert result.outcome == "passed", result.message
    assert result.export == ("fold-batch-norm", "winograd", "sliced-pools")
    assert "size-increase" in " ".join(result.flags) and "fast" not in result.flags


RECIPE = """
import torch

def make():
    layers = torch.nn.Conv1d(2, 3, 1), torch.nn.BatchNorm1d(3)
    torch.nn.init.normal_(layers[1].running_mean)
    return torch.nn.Sequential(*layers), torch.randn(1, 2, 5)
"""


def test_the_column_reaches_the_entry_and_says_what_it_did_not_find(suite):
    (suite.root / "recipe.py").write_text(RECIPE)
    suite.row("m", source="py:recipe:make", export="join-qkv fold-batch-norm")
    result = suite.case("m", "--layer_gap=onnxruntime")
    assert result.outcome == "passed", result.message
    assert [line.layers[0] for line in result.gap.lines] == ["0"]  # ONNX's export folds it too
    assert result.warnings[1:] == ("m: export: join-qkv finds nothing to change",)
    suite.row("m", source="py:recipe:make")
    assert "made with the export 'fold-batch-norm join-qkv'" in suite.shark("status").output
    for cells in ({"export": "faster"}, {"export": "join-qkv", "framework": "onnx"}):
        suite.row("m", **cells)
        assert re.search("column.*export", suite.shark("list").output)


def test_torchs_operators_go_to_the_layer_that_called_them():
    module = Calls(lambda x, inner: inner(x) + 1, nn.Sequential(nn.Linear(8, 8), nn.Tanh()))
    first, _ = profile.profile_calls(module, lambda: module(Q), 2)
    found = [(kernel.name, kernel.layers) for kernel in first.kernels]
    assert found == [("linear", ("layers.0.0",)), ("tanh", ("layers.0.1",)), ("add", ())]
