"""The data column, for sources that have a framework."""

import numpy as np
import pytest

import shark
from tests import graphs, hub
from tests.programs import BF16
from tests.suite import typical

SUBTRACT = """(float[n,4] a, float[n,4] b) => (float[n,4] y, float[n,4] t) {
    y = Sub(a, b)  t = Tanh(y) }"""
A, B = np.float32(np.random.default_rng(0).normal(size=(2, 3, 4)))


@pytest.fixture
def check(suite):
    graphs.parsed(suite.root / "m.onnx", SUBTRACT)

    def run(*words, **arrays):
        np.savez(suite.root / "data.npz", **arrays)
        return suite.shark("check", "m.onnx", "--data=data.npz", *words).results[0]

    return run


def labels(result):
    return list(dict.fromkeys(each["label"] for each in typical(result)))


def test_inputs_alone_get_the_frameworks_goldens_and_noise_only_if_asked(check):
    result = check(b=B, a=A)
    assert (result["outcome"], labels(result)) == ("passed", ["data.npz"])
    assert labels(check("--inputs=noise", b=B, a=A)) == ["data.npz", "noise"]


def test_noise_is_added_where_zeros_would_pass(check):
    result = check(a=A, b=A)
    assert (result["outcome"], labels(result)) == ("passed", ["data.npz", "noise"])


def test_goldens_may_be_partial_and_wider_and_a_wrong_one_is_blamed(check):
    right = check(a=A, b=B, y=np.float64(A) - B)
    assert right["outcome"] == "passed" and len(typical(right)) == 2
    wrong = check(a=A, b=B, y=np.float64(B) - A)
    assert (wrong["stage"], wrong["cause"]) == ("compare", "setup")


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"a": A}, "expected 2 inputs (a, b), found 1 array (a)"),
        ({"a": A, "b": np.float64(B)}, 'expected the input "b" as f32[n,4], found f64[3,4]'),
        ({"a": A, "b": B[:, :3]}, "like (f32[n,4], f32[n,4]), found (f32[3,4], f32[3,3])"),
        ({"a": A, "b": B, "y": A[:1]}, '"y" is f32[3,4], and its golden in data.npz is f32[1,4]'),
        ({"a": A, "b": np.array([{}])}, "pickle"),
    ],
    ids=["count", "type", "shape", "golden", "pickle"],
)
def test_bad_data_is_refused_before_anything_is_compiled(check, arrays, complaint):
    result = check(**arrays)
    assert (result["stage"], result["cause"]) == ("import", "setup")
    assert complaint in result["message"]


def test_a_failure_names_its_set_and_a_new_set_rebuilds_the_entry(suite):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", data="sets", flags=" ".join(BF16))

    def add(name, x):
        (suite.root / "sets" / name).mkdir(parents=True)
        np.save(suite.root / "sets" / name / "input_0.npy", x)

    add("cat", np.float32(np.random.default_rng(0).normal(size=(1, 16))))
    assert "on input set 0 (cat)" in suite.case("m").message
    assert "up to date" in suite.shark("status").output
    add("dog", np.ones((3, 16), np.float32))
    assert "dog/input_0.npy is new" in suite.shark("status").output
    assert suite.case("m", shape="dynamic").sizes == 2


def test_a_module_with_no_example_takes_its_inputs_from_the_data(suite):
    import torch

    np.savez(suite.root / "x.npz", input_0=A)
    [result] = shark.check(torch.nn.Linear(4, 2), data="x.npz", cache=suite.cache)
    assert [each.shape for each in result.accuracy] == [(3, 2)] * 2  # a lone set is called twice


def test_text_goes_through_the_hub_models_own_tokenizer(suite, monkeypatch):
    import transformers

    text = "(int64[n,m] input_ids) => (float[n,m,8] y) { y = Gather(table, input_ids) }"
    graphs.parsed(suite.root / "saved/onnx/m.onnx", text, table=(9, 8))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat"]
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(words)})
    tokenizer.save_pretrained(suite.root / "saved")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")
    (suite.root / "t.txt").write_text("A cat sat\n\ncat\n")
    static, dynamic = suite.shark("check", "hf:org/tiny/onnx/m.onnx", "--data=t.txt").results
    assert labels(static) == ["t.txt, line 1", "t.txt, line 3"], static["message"]
    assert (dynamic["outcome"], labels(dynamic)[-1]) == ("passed", "t.txt, line 3, unpadded")
    ids = np.fromfile(next(suite.cache.rglob("static1_input0.bin")), int)
    assert ids.tolist() == [2, 6, 3, 0, 0]


def test_images_and_audio_go_through_the_models_own_processor(tmp_path):
    import soundfile
    import transformers
    from PIL import Image

    from shark.frontends.inputs.prepare import read_media
    from shark.frontends.onnx.model import OnnxModel

    model = OnnxModel(graphs.parsed(tmp_path / "m.onnx", SUBTRACT))
    size = {"height": 8, "width": 8}
    transformers.ViTImageProcessorPil(size=size).save_pretrained(tmp_path / "sight")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "hearing")
    Image.new("RGBA", (30, 20), "red").save(tmp_path / "red.png")
    soundfile.write(tmp_path / "tone.flac", np.sin(np.arange(8820).reshape(-1, 2) / 9), 44100)
    [(label, image)] = read_media(tmp_path / "red.png", model, tmp_path / "sight")
    assert label == "red.png" and image["pixel_values"][0, :, 4, 4].tolist() == [1, -1, -1]
    [(_, audio)] = read_media(tmp_path / "tone.flac", model, tmp_path / "hearing")
    assert audio["input_values"].shape == (1, 1600)
    with pytest.raises(shark.SharkError, match="is audio, and the model has no processor"):
        read_media(tmp_path / "tone.flac", model, tmp_path / "sight")


@pytest.fixture
def pixels(suite, monkeypatch):
    """Checks a hub model on `data`. Returns the result, and the first value of each input set."""
    import transformers

    text = "(float[n,3,8,8] pixel_values) => (float[n,3,8,8] y) { y = Exp(pixel_values) }"
    graphs.parsed(suite.root / "saved/m.onnx", text)
    processor = transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})
    processor.save_pretrained(suite.root / "saved")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")

    def run():
        result = suite.shark("check", "hf:org/tiny/m.onnx", "--data=data").results[0]
        files = sorted(suite.cache.glob(f"entries/*/*/{result['entry']}/static*_input0.bin"))
        return result, [np.fromfile(file, np.float32)[0] for file in files]

    return run


def test_a_folder_of_images_is_used_whole_and_at_its_own_depth_of_colour(suite, pixels):
    from PIL import Image

    (data := suite.root / "data/more").mkdir(parents=True)
    Image.fromarray(np.full((8, 8), 16384, np.uint16)).save(data.parent / "deep.png")
    Image.new("L", (8, 8), 255).save(data / "t.tiff")
    np.savez(data / "x.npz", np.zeros((1, 3, 8, 8), np.float32))
    (data / "._deep.png").write_bytes(b"\0\5\26\7")
    (data / "labels.json").write_text("{}")
    result, values = pixels()
    assert labels(result) == ["more/x.npz", "deep.png", "more/t.tiff"], result["message"]
    assert values == pytest.approx([0, -0.5, 1], abs=0.01)
    assert result["warnings"][-1].endswith("are not data that it takes: more/labels.json")
    (data / "phone.heic").write_bytes(b"no codec reads this")
    assert "phone.heic is not an image that can be read" in pixels()[0]["message"]


def test_text_may_begin_as_a_flag_does(suite, monkeypatch):
    import transformers

    text = "(int64[n,m] input_ids) => (float[n,m,8] y) { y = Gather(table, input_ids) }"
    graphs.parsed(suite.root / "saved/m.onnx", text, table=(9, 8))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "-", "help"]
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(words)})
    tokenizer.save_pretrained(suite.root / "saved")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")
    (suite.root / "t.txt").write_text("--help me\n")
    result = suite.shark("check", "hf:org/tiny/m.onnx", "--data=t.txt").results[0]
    assert (result["outcome"], labels(result)) == ("passed", ["t.txt, line 1"])


def test_a_set_that_is_newer_than_the_tanks_entry_is_not_left_out(suite):
    graphs.parsed(suite.root / "m.onnx", SUBTRACT)
    (suite.root / "sets").mkdir()
    np.savez(suite.root / "sets/right.npz", a=A, b=B, y=A - B)
    suite.row("m", framework="onnx", source="m.onnx", data="sets")
    assert suite.shark("publish", suite.tank, "--force_latest").status == 0
    assert suite.case("m").outcome == "passed"
    np.savez(suite.root / "sets/wrong.npz", a=A, b=B, y=B - A)
    assert suite.case("m").stage == "compare"
    assert suite.shark("publish", suite.tank, "--force_latest", "--ci_sha=b").status == 0
    (suite.root / "sets/wrong.npz").unlink()
    assert suite.case("m").outcome == "passed"
