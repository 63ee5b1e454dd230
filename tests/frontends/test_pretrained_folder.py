"""A folder from save_pretrained, however it is spelt and whatever lies in it."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from shark.frontends.torch.sources import load
from shark.schema.source import parse_source
from tests.held import check, is_refused  # noqa: F401

# ruff: noqa: F811

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film"]
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def save_bert(folder, kind=transformers.BertForSequenceClassification, seed=0):
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **SMALL)
    model = kind(config).eval()
    model.save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return model


def test_every_spelling_names_one_source(suite):
    save_bert("my#model@2")
    folder = suite.root / "my#model@2"
    places = ["my#model@2", "./my#model@2/", folder, folder / "config.json"]
    places += ["my#model@2/model.safetensors", f"../{suite.root.name}/my#model@2"]
    spellings = [f"{prefix}{place}" for prefix in ("", "hf:") for place in places]
    [source] = {parse_source(text, suite.root) for text in spellings}
    assert source.frameworks == ("torch",) and not source.hub_repo and not source.seeded
    assert {parse_source(f"{x}#fill-mask", suite.root).task for x in spellings} == {"fill-mask"}
    assert parse_source("hf:org/name", suite.root).hub_repo == "org/name"


def test_it_is_imported_again_only_when_its_content_changes(check, suite):
    def imports(spelling):
        assert check(spelling, "--data=reviews.txt")[0] == "passed"
        return len(list(suite.cache.glob("entries/built/*/*/manifest.json")))

    Path("reviews.txt").write_text("a good film")
    save_bert("finetuned")
    assert imports("finetuned") == 1
    save_bert("finetuned/checkpoint-500", seed=1)
    Path("finetuned/optimizer.pt").write_text("left by training")
    assert imports(f"hf:{suite.root}/finetuned/") == 1
    save_bert("finetuned", seed=2)
    assert imports("finetuned") == 2


def test_a_folder_that_cannot_be_loaded_is_not_irees_fault(check):
    assert is_refused(check("hf:./absent"), "does not exist")
    save_bert("m")
    assert is_refused(check("m#fill-mask"), "has no weights for", "#task")
    Path("m/model.safetensors").write_text("cut short")
    assert is_refused(check("m"), "transformers cannot load")
    own_code = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("m/config.json").write_text(json.dumps(own_code))
    Path("m/own.py").write_text("open('planted', 'w')")
    assert is_refused(check("m"), "recipe") and not Path("planted").exists()
    Path("m/model.safetensors").unlink()
    assert is_refused(check("m"), "no weights")
    Path("m/adapter_config.json").touch()
    assert is_refused(check("m"), "merge_and_unload")


def save_sentence_layers(folder, pooling):
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3_N": "Normalize"}
    modules = [{"path": x, "type": f"sentence_transformers.models.{kinds[x]}"} for x in kinds]
    dense = {"in_features": 8, "out_features": 4, "bias": False}
    dense["activation_function"] = "torch.nn.modules.activation.Tanh"
    files = {
        "modules.json": modules,
        "1_Pooling/config.json": pooling,
        "2_Dense/config.json": dense,
    }
    for name, content in files.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, name).write_text(json.dumps(content))
    weight = torch.randn(4, 8)
    safetensors.torch.save_file({"linear.weight": weight}, f"{folder}/2_Dense/model.safetensors")
    return weight


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda x: x.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.amax(0)),
        ({"pooling_mode": "lasttoken"}, lambda x: x[-1]),
    ],
)
def test_a_sentence_transformer_gives_the_sentences_embedding(suite, pooling, pool):
    bert = save_bert("m", transformers.BertModel)
    weight = save_sentence_layers("m", pooling)
    model = load(parse_source("m", suite.root), Path("m"))
    [found] = model.run([np.array([[2, 6, 3, 0]]), np.array([[1, 1, 1, 0]])]).values()
    with torch.no_grad():
        wanted = (weight @ pool(bert(torch.tensor([[2, 6, 3]])).last_hidden_state[0])).tanh()
    np.testing.assert_allclose(found[0], wanted / wanted.norm(), atol=1e-5)


@pytest.mark.long
def test_an_image_classifier_passes_with_its_own_processor(check):
    from PIL import Image

    config = transformers.ViTConfig(image_size=16, patch_size=8, initializer_range=0.5, **SMALL)
    model = transformers.ViTForImageClassification(config)
    config.save_pretrained("vit")
    torch.save(model.state_dict(), "vit/pytorch_model.bin")  # as transformers once saved them
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained("vit")
    Image.effect_noise((40, 30), 60).save("noise.png")
    assert check("vit#image-classification", "--data=noise.png")[0] == "passed"
