"""ONNX sources, and through them all that every framework shares."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import shark
from shark.system import packages
from tests import graphs
from tests.programs import BF16
from tests.suite import typical


def builds(result):
    return sum("build:build" in command for command in result.commands)


def test_check_needs_no_list(suite):
    graphs.dense(suite.root / "my model.onnx")
    ran = suite.shark("check", "my model.onnx", "--benchmark", "--num_iterations=1", "--onnx_bench")
    assert ran.status == 0, ran.output
    static, dynamic = ran.results
    assert (static["outcome"], dynamic["outcome"]) == ("passed", "passed")
    assert dynamic["checked"]["sizes"] == {"batch": [1, 257]}
    assert len(typical(static)) == 16 and static["param_count"] == 256
    assert [(x["engine"], x["comparable"]) for x in static["timings"]] == [
        *(("onnx", True), ("shark_python", True), ("shark_iree_c", True))
    ]
    [entry] = suite.cache.glob("entries/built/*/[!.]*")
    assert (entry / "static.irpa").exists() and (entry / "static.mlir").stat().st_size < 2000
    assert suite.shark("check", "my model.onnx", f"--flags={' '.join(BF16)}").status == 1


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["absent.onnx"], 2, "does not exist"),
        (["junk.onnx"], 1, "is not an ONNX model"),
        (["m.onnx", "--inputs=y:f32[1]"], 1, "the model has no 'y'; it has x0"),
        (["m.onnx", "--rtol=-1"], 2, "rtol"),
        (["m.onnx", "--device=tpu"], 2, "is not a device"),
        (["m.onnx", "--onnx_bench"], 2, "give both"),
    ],
)
def test_check_explains_bad_input(suite, words, status, complaint):
    graphs.dense(suite.root / "m.onnx")
    (suite.root / "junk.onnx").write_text("not a model")
    ran = suite.shark("check", *words)
    assert ran.status == status and complaint in ran.output and "Traceback" not in ran.output


def test_an_entry_is_rebuilt_only_when_what_it_is_made_from_changes(suite):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    assert "not cached" in suite.shark("list").output
    assert suite.shark("build").status == 0 and " built" in suite.shark("list").output
    suite.row("m", framework="onnx", source="m.onnx", atol="1e-5", flags="img2col")
    assert builds(suite.case("m")) == 0
    graphs.dense(suite.root / "m.onnx", scale=2)
    assert "m.onnx has changed" in suite.shark("status").output
    result = suite.case("m")
    assert (builds(result), result.compile.cached, result.outcome) == (1, True, "passed")
    suite.row("m", framework="onnx", source="m.onnx", inputs="batch=3/5")
    assert "made with the inputs" in suite.shark("status").output
    assert suite.case("m").accuracy[0].shape == (3, 16)


def test_empty_goldens_are_refused_by_build(suite):
    graphs.dense(suite.root / "m.onnx", scale=1e-9)
    suite.row("m", framework="onnx", source="m.onnx")
    ran = suite.shark("build")
    assert ran.status == 1 and "all zeros would pass" in ran.output


def test_a_folder_brings_its_own_test_data(suite):
    weights = graphs.dense(suite.root / "zoo/model.onnx")
    for number, batch in enumerate((1, 3)):
        x = np.full((batch, 16), 0.1 + number, np.float32)
        (folder := suite.root / f"zoo/test_data_set_{number}").mkdir()
        for name, array in (("input_0", x), ("output_0", np.tanh(x @ weights) + number)):
            (folder / f"{name}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    assert [x["stage"] for x in suite.shark("check", "zoo").results] == [None, "compare"]


def test_ids_stay_in_their_table_and_masks_have_padding(suite):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Cast", ["mask"], ["kept"], to=TensorProto.FLOAT),
    ]
    inputs = [(name, TensorProto.INT64, [2, 40]) for name in ("ids", "mask")]
    outputs = [("rows", TensorProto.FLOAT, [2, 40, 1]), ("kept", TensorProto.FLOAT, [2, 40])]
    table = np.float32(np.arange(500).reshape(500, 1))
    graphs.save(suite.root / "m.onnx", nodes, inputs, outputs, {"table": table})
    assert suite.shark("check", "m.onnx").status == 0
    ids, mask = (np.fromfile(next(suite.cache.rglob(f"static1_input{n}.bin")), int) for n in (0, 1))
    assert 400 < ids.max() < 500 and set(mask) == {0, 1}


def test_a_missing_framework_skips_and_fails_under_ci(suite, monkeypatch):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    suite.row("marked", framework="onnx", source="m.onnx", xfail_cpu="import")
    monkeypatch.setattr(packages, "version", lambda name: None)
    skipped, failed = suite.case("m"), suite.case("m", "--ci")
    assert skipped.outcome == "skipped" and '".[onnx]"' in skipped.message
    assert (failed.outcome, failed.stage) == ("failed", "import")
    assert suite.case("marked", "--ci").outcome == "skipped"


def test_a_tanks_entry_needs_no_framework(suite, monkeypatch):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    assert suite.shark("publish", suite.tank, "--force_latest").status == 0
    (suite.root / "m.onnx").unlink()
    monkeypatch.setattr(packages, "version", lambda name: None)
    suite.cache = suite.root / "runner"
    result = suite.case("m", "--ci", "--benchmark", "--num_iterations=1")
    assert (result.outcome, builds(result)) == ("passed", 0)
    assert "missing: needs onnx" in result.timings[0].note
    manifest = json.loads(next(suite.cache.rglob("manifest.json")).read_text())
    assert manifest["recipe"]["exporter"].keys() >= {"onnx", "onnxruntime"}


def test_the_python_api_on_a_file(suite, request):
    weights = graphs.dense(path := suite.root / "m.onnx")
    assert [x.shape for x in shark.check(path, cache=suite.cache)] == ["static", "dynamic"]
    x = np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 16)
    assert shark.check(path, x, cache=suite.cache)[0].accuracy[0].shape == (2, 16)
    with pytest.raises(shark.CheckFailed, match="failed at compare"):
        shark.check(path, flags=BF16, cache=suite.cache)
    model = shark.compile(path, dynamic=True, cache=suite.cache)
    np.testing.assert_allclose(model(x), np.tanh(x @ weights), atol=1e-5)
    with pytest.raises(shark.SharkError, match=r"takes inputs such as \(f32\[1,16\]\)"):
        model(x.astype(np.float64))
    with pytest.raises(shark.SharkError, match=r"input 0 must be \[batch,16\]"):
        model(x[:, :8])
    request.getfixturevalue("vulkan")
    on_vulkan = shark.compile(path, dynamic=True, device="vulkan", cache=suite.cache)
    np.testing.assert_allclose(on_vulkan(x), np.tanh(x @ weights), atol=1e-3)


def test_a_recipe_that_needs_another_framework_is_skipped(suite):
    (suite.root / "recipe.py").write_text("raise ModuleNotFoundError(name='keras')")
    suite.row("m", framework="onnx", source="py:recipe:make")
    result = suite.case("m")
    assert result.outcome == "skipped" and '".[tf]"' in result.message


def test_update_tank_says_when_the_hub_gives_no_answer(suite, web, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", web.url)
    suite.row("m", framework="onnx", source="hf:absent/model/model.onnx")
    result = suite.case("m", "--update_tank", "--tank_url=")
    assert result.stage == "fetch" and "cannot download absent/model" in result.message
    assert "the last known one is checked" in result.warnings[0]


def test_a_node_whose_name_looks_like_a_path_keeps_it(suite):
    node = helper.make_node("Tanh", ["x"], ["y"], "/encoder/layer.0/Tanh")
    graphs.save(suite.root / "m.onnx", [node], *([(x, TensorProto.FLOAT, [4])] for x in "xy"))
    suite.row("m", framework="onnx", source="m.onnx")
    [only] = suite.case("m", "--dispatch_benchmarks=All").profile.dispatches
    assert node.name in only.layers
