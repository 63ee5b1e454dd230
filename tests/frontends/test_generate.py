"""#generate through the pipeline, with real IREE. One import of a tiny Llama serves most tests."""

import csv
import dataclasses
import re
import shutil

import pytest

from shark.report import terminal
from shark.schema.entry import FORMAT, File, Manifest
from shark.system.files import decode, encode, sha256_of
from tests.pipeline.test_reproducers import replay
from tests.suite import Suite

LLAMA = (
    "config:llama#generate?hidden_size=32&intermediate_size=64&num_hidden_layers=2"
    "&num_attention_heads=4&num_key_value_heads=2&vocab_size=99"
)
T5 = "config:t5#generate?vocab_size=99&d_model=32&d_kv=8&d_ff=64&num_layers=1&num_heads=4"
CELLS = {"inputs": "steps=3", "rtol": "1e-4", "atol": "2e-5"}

# Each is a pattern in `decode`, what replaces it, and the first step that must then be wrong.
_NEXT = (
    "%one = torch.constant.int 1\n"
    "%next = torch.aten.add.Scalar %arg1, %one, %one : "
    "!torch.vtensor<[1],si64>, !torch.int, !torch.int -> !torch.vtensor<[1],si64>\n"
)
FAULTS = {
    "a write one slot off": (
        r"(%\d+ = torch.aten.eq.Tensor %\d+), %\d+ (: \S+) \S+",
        _NEXT + r"\1, %next \2 !torch.vtensor<[1],si64>",
        1,
    ),
    "a wrong rotary position": (r"(%\d+ = torch.aten.unsqueeze) %arg1,", _NEXT + r"\1 %next,", 1),
    "a write that is not handed on": (r"return (%\d+), %\d+,", r"return \1, %arg2,", 2),
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory, new_cache):
    """A folder in which the Llama has been imported and compiled, and that run's result."""
    suite = Suite(tmp_path_factory.mktemp("llama"))
    shutil.copytree(new_cache, suite.cache)
    suite.row("llama", source=LLAMA, **CELLS)
    return suite, suite.case("llama")


def in_tank(suite, llama, name, fault=None):
    """Add a row with no source, and so no framework, whose entry is a copy of the Llama's."""
    [built] = llama[0].cache.glob("entries/built/llama_torch/*/manifest.json")
    folder = shutil.copytree(built.parent, suite.tank / f"{name}_torch")
    path = folder / "static.mlir"
    if fault:
        prefill, mark, rest = path.read_text().partition("func.func @decode")
        rest, count = re.subn(*fault, rest)
        assert count == 1 and "func.func @prefill" in prefill
        path.write_text(prefill + mark + rest)
    manifest = decode(built.read_bytes(), Manifest, FORMAT, "")
    files = {**manifest.files, path.name: File(sha256_of(path), path.stat().st_size)}
    (folder / built.name).write_bytes(
        encode(dataclasses.replace(manifest, model=name, files=files))
    )
    suite.row(name, rtol=CELLS["rtol"], atol=CELLS["atol"])


def test_every_step_of_two_prompts_is_compared(llama):
    suite, result = llama
    assert result.outcome == "passed", result.message
    assert [(each.function, each.label) for each in result.accuracy] == [
        ("decode" if step else "prefill", f"prompt {prompt}, step {step}")
        for prompt in (1, 2)
        for step in range(4)
    ]
    assert "greedy decoding gives the framework's 8 tokens" in terminal.success(result)
    dynamic = suite.case("llama", shape="dynamic")
    assert dynamic.outcome == "skipped" and "a cache of fixed size" in dynamic.message


def test_a_stored_entry_passes_without_its_source_and_so_does_its_reproducer(suite, llama):
    in_tank(suite, llama, "sound")
    result = suite.case("sound", "--save_repro", "--repeat=2")
    assert result.outcome == "passed", result.message
    assert not any("frontends.worker" in command for command in result.commands)
    assert replay(suite.root / result.reproducer, "--skip-compile").returncode == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_decode_is_red_at_its_step(suite, llama, fault):
    *change, step = FAULTS[fault]
    in_tank(suite, llama, "planted", change)
    result = suite.case("planted", "--save_repro")
    assert (result.outcome, result.stage, result.cause) == ("failed", "compare", "error")
    assert f"of decode (prompt 1, step {step})" in result.message
    assert [each.passed for each in result.accuracy] == [n < step for n in range(4)] * 2
    assert replay(suite.root / result.reproducer, "--skip-compile").returncode == 1


@pytest.mark.long
def test_generation_is_timed_beside_the_frameworks_own(llama):
    suite, _ = llama
    words = ["--benchmark", "--onnx_bench", "--num_iterations=1", "--dispatch_benchmarks=All"]
    ran = suite.test(*words, "-k", "static")
    assert ran.status == 0, ran.output
    result = ran.result("llama")
    *timed, onnx = result["timings"]
    assert [(x["engine"], x["comparable"], x["iterations"]) for x in timed] == [
        (engine, True, 1) for engine in ("torch", "shark_python", "shark_iree_c")
    ]
    assert all(each["first_token"] > 0 for each in timed)
    assert onnx["note"] == "missing: #generate has no route to ONNX"
    assert re.search("tokens/sec +first token ms", ran.output)
    with (ran.folder / "bench_results.csv").open() as file:
        head, *rows = csv.reader(file)
    column = head.index("tokens/sec")
    assert rows[-1][column] == ""
    rates = [1 / each["median"] for each in timed]
    assert [float(row[column]) for row in rows[:-1]] == pytest.approx(rates, rel=1e-4)
    layers = {layer for each in result["profile"]["dispatches"] for layer in each["layers"]}
    assert "model.layers.0.self_attn.q_proj" in layers


@pytest.mark.long
def test_a_baseline_that_generates_something_else_gets_no_ratio(suite, llama):
    in_tank(suite, llama, "other")
    manifest = suite.tank / "other_torch/manifest.json"
    # The tank's entry claims a source that it was not made from.
    other = f"{LLAMA}&rms_norm_eps=0.1"
    manifest.write_text(manifest.read_text().replace(LLAMA, other))
    suite.row("other", source=other, **CELLS)
    result = suite.case("other", "--benchmark", "--num_iterations=1")
    baseline, ours, _ = result.timings
    assert not baseline.comparable and "at prompt 1, step 0" in baseline.note
    assert ours.comparable and terminal.speedup(result, ours) is None


@pytest.mark.long
def test_in_bf16_iree_is_held_to_the_frameworks_own_distance_from_f64(suite):
    suite.row("half", source=LLAMA, inputs="steps=2", dtype="bf16", atol="auto")
    result = suite.case("half")
    assert result.outcome == "passed", result.message
    assert {each.type for each in result.accuracy} == {"bf16"}
    # A reference that had gone on with tokens of its own would be far from every later golden.
    assert all(25 < each.framework_snr_db < 60 for each in result.accuracy)


@pytest.mark.long
def test_an_encoder_decoder_hands_on_its_cross_attention(suite):
    suite.row("t5", source=T5, inputs="steps=2", rtol="1e-4", atol="1e-4")
    result = suite.case("t5")
    assert result.outcome == "passed", result.message
    assert len(result.accuracy) == 6 and sum("--function=run" in x for x in result.commands) == 1
