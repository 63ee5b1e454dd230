"""Whether predictions change: labelled examples in batches, and the gate min_agreement."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from shark.errors import UsageError
from shark.store import manifests
from tests import faults, graphs

pytestmark = pytest.mark.usefixtures("importing_here")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "meh", "film"]
# The scores of "meh" are all but tied, once the bias is added.
SCORES = {"good": (0, 2), "bad": (3, 0), "meh": (0.9998, 0), "[PAD]": (50, 0)}
CLASSIFIER = """(int64[batch,seq] input_ids, int64[batch,seq] attention_mask)
    => (float[batch,2] logits) <int64[1] one = {1}, int64[1] two = {2}, float[2] bias = {0, 1}> {
    scores = Gather(table, input_ids)  mask = Cast<to=1>(attention_mask)
    wide = Unsqueeze(mask, two)  kept = Mul(scores, wide)
    total = ReduceSum<keepdims=0>(kept, one)  logits = Add(total, bias) }"""


def save_model(folder, text=CLASSIFIER, table=None):
    import transformers

    if table is None:
        table = np.float32([SCORES.get(word, (0, 0)) for word in WORDS])
    graphs.parsed(folder / "model.onnx", text, table=table)
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(WORDS)})
    tokenizer.save_pretrained(folder)
    config = {"model_type": "bert", "id2label": {"0": "Negative", "1": "Positive"}}
    (folder / "config.json").write_text(json.dumps(config))


def reviews(count):
    """Of each fifty, one is a near tie and five have the wrong label."""
    rows = ["text,label"]
    for number in range(count):
        word, label = [("good", "positive"), ("bad", "0")][number % 2]
        if number % 10 == 4:
            label = "negative"
        if number % 50 == 49:
            word, label = "meh", "1"
        rows.append(f"{word}{' film' * (number % 7)},{label}")
    return "\n".join(rows)


def plant_in(suite, entry, operator, factor):
    lines = (entry.path / "static.mlir").read_text().splitlines()
    [line] = [n for n in faults.sites("\n".join(lines)) if f"onnx.{operator}" in lines[n]]
    faults.plant(entry, line, suite.tank, factor)


def test_a_fault_within_the_tolerance_that_changes_two_percent_fails_the_gate(suite):
    save_model(suite.root / "m")
    (suite.root / "r.csv").write_text(reviews(100))
    cells = {"framework": "onnx", "source": "m", "data": "r.csv"}
    suite.row("m", **cells, min_agreement=0.99)
    for shape in ("dynamic", "static"):
        sound = suite.case("m", shape=shape)
        assert sound.outcome == "passed", sound.message
        found = sound.agreement
        assert (found.examples, found.equal, found.labelled) == (100, 100, 100)
        assert found.accuracy == found.framework_accuracy == 0.9
    entry = suite.built_entry(sound)
    batches = [each for each in entry.manifest.programs["dynamic"].sets if each.examples]
    assert [each.inputs[0].shape[0] for each in batches] == [16] * 6 + [4]

    plant_in(suite, entry, "ReduceSum", 1.0005)
    faulty = suite.case("m")
    assert (faulty.outcome, faulty.stage, faulty.cause) == ("failed", "compare", "error")
    assert all(each.passed and not each.passed_by for each in faulty.accuracy)
    assert (faulty.agreement.equal, faulty.agreement.accuracy) == (98, 0.88)
    said = suite.test("-k", "static", "--save_fails").output
    assert "98 of 100 predictions equal onnx's (98%)" in said
    assert "accuracy on 100 labelled: IREE 88%, onnx 90%" in said
    assert "r.csv, line 51 'meh': IREE Negative, onnx Positive, label Positive" in said
    suite.row("m", **cells, min_agreement=0.98)
    assert suite.case("m").outcome == "passed"


@pytest.mark.long
def test_a_csv_gives_the_same_result_as_a_spreadsheet_saves_it(suite):
    save_model(suite.root / "m")
    clean = reviews(20)
    body = clean.partition("\n")[2]
    saved = {
        "semicolons": clean.replace(",", ";"),
        "mark": "\ufeff" + clean,
        "title": "Film reviews, checked in May\n" + clean,
        "blank": clean.replace("\n", "\n\n,\n"),
        "case": "Text,LABEL\n" + body.replace("positive", "POSITIVE"),
        "all": "\ufeffReviews;\r\n;\r\nTEXT;Label\r\n" + body.replace(",", ";"),
        "other_labels": clean.replace("negative", "positive"),
    }
    found = {}
    for name, text in {"clean": clean, **saved}.items():
        (suite.root / f"{name}.csv").write_text(text, encoding="utf-8")
        suite.row(name, framework="onnx", source="m", data=f"{name}.csv")
        result = suite.case(name)
        assert result.outcome == "passed", result.message
        found[name] = (result.agreement.equal, result.agreement.labelled, result.agreement.accuracy)
    assert found.pop("other_labels") == (20, 20, 1)
    assert found == dict.fromkeys(found, (20, 20, 0.9))


def test_copies_that_fill_the_last_static_batch_are_not_counted(suite):
    save_model(suite.root / "m")
    (suite.root / "r.csv").write_text(reviews(21))
    suite.row("m", framework="onnx", source="m", data="r.csv", inputs="batch=8 seq=6")
    result = suite.case("m")
    assert result.outcome == "passed", result.message
    assert (result.agreement.examples, result.agreement.accuracy) == (21, 19 / 21)
    sets = suite.built_entry(result).manifest.programs["static"].sets
    assert {each.inputs[0].shape for each in sets} == {(8, 6)}
    assert any("9 of 21 texts are cut to 6 tokens" in each for each in result.warnings)


def import_here(suite, data):
    """In this process, where a test can change a limit. The entry is put in the tank."""
    from shark.frontends.build import build
    from shark.frontends.protocol import Request
    from shark.store.cache import Cache

    suite.row("m", framework="onnx", source="m", data=data, min_agreement=1)
    cache = Cache(suite.root / "maker")
    with contextlib.ExitStack() as held, cache.scratch() as scratch:
        manifest = build(Request("m", "onnx", "m", "", str(suite.root), data=data), scratch)
        (slot := cache.built_slot("m_onnx")).mkdir(parents=True, exist_ok=True)
        entry = manifests.seal(cache, scratch, manifest, slot, held)
    shutil.copytree(entry.path, suite.tank / "m_onnx", dirs_exist_ok=True)
    return entry


def test_tokens_are_counted_without_padding_and_beyond_the_goldens_that_are_kept(
    suite, monkeypatch
):
    monkeypatch.setattr("shark.frontends.examples.MOST_GOLDEN_BYTES", 2000)
    table = np.float32(np.random.default_rng(0).normal(size=(9, 9)))
    text = """(int64[batch,seq] input_ids) => (float[batch,seq,9] logits)
        <float[9] bias = {1,0,0,0,0,0,0,0,0}> {
        x = Gather(table, input_ids) logits = Add(x, bias) }"""
    table[WORDS.index("meh"), :2] = 7, 7.9998  # a near tie, once the bias is added
    save_model(suite.root / "m", text, table)
    (suite.root / "r.csv").write_text(reviews(50))
    entry = import_here(suite, "r.csv")
    assert len(entry.manifest.programs["static"].further) > 40
    tokens = sum(3 + number % 7 for number in range(50))
    for shape in ("static", "dynamic"):
        result = suite.case("m", shape=shape)
        assert result.outcome == "passed", result.message
        assert (result.agreement.examples, result.agreement.equal) == (50, tokens)
        assert any("of 50 examples are held to the tolerance" in x for x in result.warnings)
    plant_in(suite, entry, "Gather", 1.0005)
    result = suite.case("m", "--update_tank")
    [changed] = result.agreement.differences
    assert (result.outcome, changed.place, changed.position) == ("failed", "r.csv, line 51", 1)


def test_embeddings_give_the_least_cosine(suite):
    text = """(int64[batch,seq] input_ids) => (float[batch,seq,2] last_hidden_state)
        <float[2] bias = {0, 1}> {
        x = Gather(table, input_ids) last_hidden_state = Add(x, bias) }"""
    save_model(suite.root / "m", text)
    (suite.root / "r.jsonl").write_text('{"text": "good film film"}\n{"text": "bad"}\n')
    entry = import_here(suite, "r.jsonl")
    assert suite.case("m").agreement.least_cosine == 1
    plant_in(suite, entry, "Gather", 1.5)
    suite.row("m", framework="onnx", source="m", data="r.jsonl", min_agreement=0.99, rtol=0.6)
    found = suite.case("m", "--update_tank")
    # Without padding, the vectors of "bad" add up to (3, 3), and with the fault to (4.5, 3).
    assert found.agreement.least_cosine == pytest.approx(2.5 / 6.5**0.5)
    assert found.agreement.differences[0].place == "r.jsonl, line 2"
    assert "the least cosine is below min_agreement=0.99" in found.message


@pytest.mark.parametrize(
    ("output", "data", "complaint"),
    [
        ("float[n,4]", [], "min_agreement needs examples to count"),
        ("float[n,1]", ["--data=x.npz"], 'and the model gives "y" f32[30,1]'),
        ("float[n,4]", ["--data=x.npz"], ""),
    ],
)
def test_a_gate_with_nothing_to_count_is_the_rows_fault(suite, output, data, complaint):
    graphs.parsed(suite.root / "m.onnx", f"({output} x) => ({output} y) {{ y = Tanh(x) }}")
    np.savez(
        suite.root / "x.npz",
        x=np.float32(np.random.default_rng(0).normal(size=(30, int(output[-2])))),
    )
    result = suite.shark("check", "m.onnx", "--min_agreement=0.5", *data).results[0]
    if complaint:
        assert (result["outcome"], result["cause"]) == ("failed", "setup")
        assert complaint in result["message"]
    else:
        assert (result["outcome"], result["agreement"]["equal"]) == ("passed", 30)


def test_images_by_class_and_in_a_table_agree_and_their_changes_are_noticed(suite):
    import transformers
    from PIL import Image

    text = """(float[n,3,8,8] pixel_values) => (float[n,3] logits) {
        logits = ReduceMean<keepdims=0, axes=[2,3]>(pixel_values) }"""
    graphs.parsed(suite.root / "m/model.onnx", text)
    transformers.ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(
        suite.root / "m"
    )
    names = {"0": "red, scarlet", "1": "lime", "2": "deep blue"}
    (suite.root / "m/config.json").write_text(json.dumps({"id2label": names}))

    def paint(name, colour):
        (suite.root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 7), colour).save(suite.root / name)

    colours = {
        "scarlet/1.png": "red",
        "Deep_Blue/1.png": "blue",
        "lime/1.png": "lime",
        "lime/2.png": "red",
    }
    for name, colour in colours.items():
        paint(f"photos/{name}", colour)
    rows = [f"photos\\{name};{name.partition('/')[0]}" for name in colours]
    (suite.root / "p.csv").write_text("\n".join(["Image;Label", *rows]))
    for data in ("photos", "p.csv"):
        import_here(suite, data)
        result = suite.case("m", "--update_tank")
        assert (result.agreement.labelled, result.agreement.accuracy) == (4, 0.75), result.message
    assert suite.case("m", shape="dynamic").agreement.accuracy == 0.75
    assert "up to date" in suite.shark("status").output
    paint("photos/lime/2.png", "lime")
    assert "photos/lime/2.png has changed" in suite.shark("status").output
    (suite.root / "p.csv").write_text("\n".join(["Image;Label", *rows, "photos/lime/1.png;teal"]))
    with pytest.raises(UsageError, match="line 6: the model has no class 'teal'; expected 'red"):
        import_here(suite, "p.csv")
