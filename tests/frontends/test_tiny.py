"""`config:NAME?tiny=true`, and the list of architectures that is made with it."""

from pathlib import Path

import pytest

from shark.catalog.read import read_rows
from shark.schema.source import parse_source
from tests.suite import needs_framework

pytestmark = needs_framework("torch")


def config_of(source):
    from shark.frontends.torch.transformers import load_config

    return load_config(parse_source(source), Path())


def test_a_tiny_hybrid_keeps_both_kinds_of_layer_and_takes_options():
    assert config_of("config:qwen3_next").num_hidden_layers > 2
    tiny = config_of("config:qwen3_next?tiny=true&vocab_size=77")
    assert tiny.layer_types == ["linear_attention", "full_attention"]
    assert (tiny.hidden_size, tiny.num_key_value_heads, tiny.vocab_size) == (32, 1, 77)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("phimoe", {"input_ids": 2, "attention_mask": 2}),  # a Linear that returns a tuple
        ("llava", {"input_ids": 2, "attention_mask": 2}),
        ("smolvlm_vision", {"pixel_values": 4}),  # it says that it takes input_ids
        ("videomae", {"pixel_values": 5}),
        ("parakeet_encoder", {"input_features": 3}),
    ],
)
def test_a_stranger_is_given_inputs_that_it_can_run(name, inputs):
    from shark.frontends.torch.sources import load

    model = load(parse_source(f"config:{name}?tiny=true"), Path())
    assert {tensor.name: len(tensor.dims) for tensor in model.spec.tensors} == inputs


def test_a_seeded_weight_norm_is_multiplied_out_as_a_pretrained_one_is():
    from shark.frontends.torch.transformers import load_module

    module = load_module(parse_source("config:hubert?tiny=true"), Path())
    assert "encoder.pos_conv_embed.conv.weight" in dict(module.named_parameters())


def test_writing_the_list_again_keeps_marks_and_says_what_has_no_row(tmp_path):
    from tank.make_architectures import write_list

    path = tmp_path / "architectures.csv"
    path.write_text("model_name,inputs,xfail_cpu\nbert,batch=9,compile\ngone,,compile\n")
    write_list(path, ["bert", "vit", "patchtst"])
    bert, vit = read_rows(path)
    assert (bert.inputs, vit.inputs) == ("batch=2 seq=12", "batch=2")
    assert bert.xfails["cpu"] and not vit.xfails.get("cpu")
    assert "# patchtst: unknown input" in path.read_text()
