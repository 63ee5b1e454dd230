"""Ordinary torch models on which a harness can give the wrong verdict."""

import pytest
import torch
from torch.export import Dim

import shark


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x, gate, double=False):
        return self.linear(x) * gate * (2 if double else 1)


class Paired(torch.nn.Module):
    def forward(self, x, longer):
        return x.reshape(-1, 2).sum(1), longer[1:] * x


class RunningSum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(2, 4))

    def forward(self, x):
        self.total.add_(self.linear(x.relu_()))
        return self.total * 2


class Noisy(torch.nn.Module):
    def forward(self, x):
        torch.manual_seed(1)
        return x + torch.randn_like(x)


X, GATE, HALF = torch.randn(2, 4), torch.randn(2, 4), Dim("half", min=2, max=4)
SAVED = {
    "flag": (Gated(), (X, GATE, True), {}, None),
    "keyword": (Gated(), (X,), {"gate": GATE}, None),
    "derived": (Paired(), (torch.randn(8), torch.randn(9)), {}, [[2 * HALF], [2 * HALF + 1]]),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_saved_program_is_taken_with_its_own_arguments_and_sizes(suite, kind):
    module, positional, keyword, shapes = SAVED[kind]
    program = torch.export.export(module, positional, keyword, dynamic_shapes=shapes)
    torch.export.save(program, suite.root / "m.pt2")
    results = suite.shark("check", "m.pt2").results
    assert [x["outcome"] for x in results] == ["passed", "passed" if shapes else "skipped"], results


def test_a_model_that_updates_its_buffer_and_its_input_passes_over_consecutive_calls(suite):
    [result] = shark.check(RunningSum(), X, cache=suite.cache)
    assert len(result.accuracy) > 1 and result.checked.stateful


def test_an_example_may_have_keywords_and_constants(suite):
    example = {"gate": GATE, "x": X, "double": True}
    assert shark.check(Gated(), example, cache=suite.cache)[0].outcome == "passed"


def test_random_numbers_are_refused_even_with_a_seed(suite):
    with pytest.raises(shark.CheckFailed, match=r"differs from run to run; it has aten\.randn"):
        shark.check(Noisy(), X, cache=suite.cache)


@pytest.mark.slow
def test_an_answer_that_the_export_changes_is_not_put_down_to_iree(suite):
    """Eager torch rounds both ends first, and its decomposition does not."""

    def points(start):
        return torch.linspace(start, torch.tensor(9), 20, dtype=torch.int32)

    with pytest.raises(shark.CheckFailed, match="the export changes the answer, not IREE"):
        shark.check(points, torch.tensor(-2.6), cache=suite.cache)


@pytest.mark.slow
def test_inputs_with_no_defined_answer_are_not_put_down_to_iree(suite):
    values, ends = torch.linspace(-2, 2, 40), torch.linspace(-1, 1, 9)
    with pytest.raises(shark.CheckFailed, match="open on these inputs: bucketize has boundaries"):
        shark.check(lambda x, y: torch.bucketize(x, y), values, ends, cache=suite.cache)
    [result] = shark.check(lambda x: torch.bucketize(x, ends), values, cache=suite.cache)
    assert result.outcome == "passed"


def test_goldens_are_not_those_of_torchs_fast_path(suite):
    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.encoder = torch.nn.TransformerEncoder(layer, 1)

        def forward(self, x, mask):
            return self.encoder(x, src_key_padding_mask=mask == 0)

    inputs = "x:f32[2,6,8] mask:i32[2,6]=1/1/1/1/0/0"
    assert shark.check(Encoder(), inputs=inputs, cache=suite.cache)[0].outcome == "passed"


@pytest.mark.parametrize("source", ["config:bert?hiden_size=8", "config:bert?typo=1"])
def test_an_option_that_the_configuration_lacks_is_refused(source):
    from shark.frontends.torch.transformers import load_config
    from shark.schema.source import parse_source

    assert load_config(parse_source("config:bert?hidden_size=8"), None).hidden_size == 8
    with pytest.raises(shark.SharkError, match="has no option"):
        load_config(parse_source(source), None)
