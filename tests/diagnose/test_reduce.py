import json
import math
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest

from shark.pipeline import run_case
from shark.schema import tensors
from shark.schema.case import Build, Case
from shark.schema.entry import Entry, File, InputSet, Manifest, Program, Tensor
from shark.schema.row import Row
from shark.settings import from_words
from shark.toolchain.tools import Tools
from tests import graphs
from tests.diagnose.test_layers import plant
from tests.pipeline.test_reproducers import BAD_DISPATCH, replay
from tests.programs import X, rotation
from tests.suite import wait_for

pytestmark = pytest.mark.slow

PLAIN = Tools().path("iree-compile").parent
STEPS = {
    "math.absf": np.abs,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "math.exp": np.exp,
    "math.tanh": np.tanh,
    "arith.negf": np.negative,
}
CHAIN = ["math.sin", "arith.negf", "math.exp", "math.sin", "math.tanh", "math.cos", "math.absf"]
# A compiler that takes one operation for another.
MISTAKING = 'f=$1; shift; sed "{}" "$f" | "$REAL" - "$@"'


def chain(suite, name="m", ops=CHAIN, x=X, **cells):
    """A row whose program applies each operation in turn."""
    kind, golden = f"tensor<{'x'.join(map(str, x.shape))}xf32>", x
    lines = [f"func.func @forward(%x0: {kind}) -> {kind} {{"]
    for n, op in enumerate(ops):
        lines.append(f"  %x{n + 1} = {op} %x{n} : {kind}")
        golden = STEPS[op](golden)
    lines += [f"  return %x{len(ops)} : {kind}", "}"]
    suite.entry(name, "\n".join(lines), [x], [golden], cells=cells)


def operations(folder):
    return re.findall(r"= ((?:math|arith|linalg)\.\w+)", (folder / "reduced.mlir").read_text())


def reduce(suite, *words):
    ran = suite.shark("reduce", *words, "-o", "out")
    assert ran.status == 0, ran.output
    return suite.root / "out"


def fails_with_wrapped_tools(suite, folder):
    path = os.pathsep.join(
        [str(suite.tools), str(PLAIN), str(Tools().path("iree-run-module").parent)]
    )
    environment = {"PATH": f"{path}{os.pathsep}{os.defpath}"}
    return subprocess.run([folder / "repro.sh"], env=environment, capture_output=True).returncode


def test_one_unsupported_operator_among_a_hundred(suite):
    pytest.importorskip("onnx")
    calls = [
        "Neg({})",
        "Add({}, w)",
        "Transpose<perm=[0,2,1]>({})",
        "Sub({}, w)",
        "Mul({}, k)",
    ] * 20
    calls[61] = "com.microsoft.SkipLayerNormalization({}, w, g, g)"
    nodes = "\n".join(f"x{n + 1} = {call.format(f'x{n}')}" for n, call in enumerate(calls))
    text = f"(float[1,4,4] x0) => (float[1,4,4] x100) <float[1,4,4] x62> {{ {nodes} }}"
    small = np.linspace(-0.1, 0.1, 16, dtype=np.float32).reshape(1, 4, 4)
    graphs.parsed(suite.root / "hundred.onnx", text, w=small, g=(4,), k=np.float32(1.01))
    checked = suite.shark("check", "hundred.onnx", "--device=cpu")
    assert "failed at compile" in checked.output, checked.output
    [hint] = re.findall(r"reduce it: shark (.*)", checked.output)
    ran = suite.shark(*hint.split(), options=False)
    [folder] = suite.root.glob("shark_reduced/*")
    mlir = (folder / "reduced.mlir").read_text()
    assert ran.status == 0 and len(mlir.splitlines()) <= 4
    assert re.findall(r'"onnx\.(\w+)"', mlir) == ["SkipLayerNormalization"]
    assert mlir.strip() in (folder / "README.md").read_text()
    replayed = replay(folder)
    assert replayed.returncode and "SkipLayerNormalization" in replayed.stderr


def test_a_mismatch_comes_down_to_its_operation_with_small_real_inputs(suite):
    x = np.random.default_rng(0).normal(size=(64, 200)).astype(np.float32)
    chain(suite, x=x, flags="data-tiling", run_flags_cpu="--device_allocator=caching")
    suite.wrap("iree-compile", MISTAKING.format("s/math.tanh/math.erf/"))
    folder = reduce(suite, "m", "--against", PLAIN)
    assert operations(folder) == ["math.tanh"]
    before = np.sin(np.exp(-np.sin(x)))[:2, :2].ravel()
    assert np.allclose(np.fromfile(folder / "input0.bin", np.float32), before, atol=1e-5)
    assert not re.search("tiling|caching", (folder / "repro.sh").read_text())
    assert fails_with_wrapped_tools(suite, folder) and replay(folder).returncode == 0


@pytest.mark.long
def test_a_lesser_difference_is_not_taken_for_the_mismatch(suite):
    chain(suite)
    # Before the fault, another that is over the row's tolerance and far under the model's error.
    nudge = r"s/\\(%\\w*\\) = arith.negf \\(%\\w*\\) : \\([^ ]*\\)/%k = arith.constant dense<-1.002> : \\3 \\1 = arith.mulf \\2, %k : \\3/"  # noqa: E501
    suite.wrap("iree-compile", MISTAKING.format(nudge))
    assert suite.case("m").outcome == "passed"
    suite.wrap("iree-compile", MISTAKING.format(f"{nudge}; s/math.cos/math.sin/"))
    assert operations(reduce(suite, "m", "--against", PLAIN)) == ["math.cos"]


def test_a_reference_that_is_wrong_too_stops_it(suite):
    suite.entry("m", goldens=[3 * X])
    ran = suite.shark("reduce", "m", "-o", "out")
    assert ran.status == 1 and "cpu with no tuning flags, fails the goldens too" in ran.output
    assert not (suite.root / "out").exists()


@pytest.fixture
def dense(suite):
    pytest.importorskip("onnx")
    graphs.dense(suite.root / "m.onnx", layers=4)
    suite.row("m", framework="onnx", source="m.onnx")


@pytest.mark.parametrize("cells", [[], ["--atol=auto"]], ids=["numbers", "auto"])
@pytest.mark.long
def test_where_cpu_is_wrong_too_the_framework_is_the_reference(suite, dense, cells):
    suite.wrap("iree-compile", MISTAKING.format("s/onnx.Tanh/onnx.Erf/"))
    folder = reduce(suite, "m", *cells)
    assert re.findall(r'"onnx\.(\w+)"', (folder / "reduced.mlir").read_text()) == ["Tanh"]
    report = (folder / "README.md").read_text()
    assert "| golden from | onnx |" in report and "| layers | tanh0 |" in report
    assert fails_with_wrapped_tools(suite, folder) and replay(folder).returncode == 0


@pytest.mark.long
def test_a_layer_keeps_its_weights_and_rounding_is_not_reduced(suite, dense):
    plant(suite, "product2", 1 + 2e-6)
    ran = suite.shark("reduce", "m", "--atol=0", "--rtol=0", "-o", "out")
    assert ran.status == 1 and "no more than rounding" in ran.output, ran.output
    plant(suite, "product2")
    ran = suite.shark("reduce", "m", "--against=framework", "--update_tank", "-o", "out")
    assert ran.status == 0 and "from: product2\n" in ran.output, ran.output
    assert (suite.root / "out/reduced.mlir").read_text().count("onnx.MatMul") == 1
    assert replay(suite.root / "out").returncode == 1


@pytest.mark.parametrize("name", ["notes.txt", "README.md"])
def test_a_file_that_appears_in_its_folder_meanwhile_costs_nothing(suite, name):
    chain(suite, ops=CHAIN[:2])
    appear = f"mkdir -p '{suite.root}/out'; echo mine > '{suite.root}/out/{name}'"
    suite.wrap("iree-compile", f"{appear}; kill -SEGV $$")
    ran = suite.shark("reduce", "m", "-o", "out")
    assert ran.status == 0 and (suite.root / "out" / name).read_text() == "mine\n", ran.output
    [report] = re.findall("bug report: (.*)", ran.output)
    assert "iree-compile crashes: SIGSEGV" in (suite.root / report).read_text()
    assert fails_with_wrapped_tools(suite, (suite.root / report).parent)


@pytest.mark.long
def test_the_flag_that_matters_stays_and_the_default_reference_has_none(suite):
    flag = "--iree-llvmcpu-use-fast-min-max-ops"
    chain(suite, ops=CHAIN[3:6], flags=f"data-tiling {flag}")
    wrong = MISTAKING.format("s/math.tanh/math.erf/")
    suite.wrap("iree-compile", f'case "$*" in *min-max*) {wrong} ;; *) exec "$REAL" "$@" ;; esac')
    folder = reduce(suite, "m")
    flags = json.loads((folder / "case.json").read_text())["result"]["flags"]
    assert operations(folder) == ["math.tanh"]
    assert [each for each in flags if "-hal-" not in each] == [flag]


def test_a_crash_does_not_slide_to_another(suite):
    chain(suite)
    suite.wrap(
        "iree-compile",
        'grep -q math.exp "$1" && grep -q math.cos "$1" && kill -SEGV $$\n'
        'grep -q math.sin "$1" && kill -ABRT $$\n'
        'grep -q math.tanh "$1" && { echo "x: error: another" >&2; exit 1; }\nexec "$REAL" "$@"',
    )
    folder = reduce(suite, "m")
    assert operations(folder) == ["math.exp", "math.cos"]
    assert "SIGSEGV" in (folder / "README.md").read_text()


@pytest.mark.long
def test_a_timeout_keeps_its_deadline(suite, monkeypatch):
    chain(suite, ops=CHAIN[3:6], timeout="1.5")
    # The deadline is for IREE's tools: the editor of MLIR may take longer than that to start.
    (suite.root / "sitecustomize.py").write_text(
        "import sys, time\nif 'shark.graph' in sys.orig_argv: time.sleep(2)"
    )
    monkeypatch.setenv("PYTHONPATH", str(suite.root), prepend=os.pathsep)
    hang = 'case "$*" in *--compile-to*) ;; *) grep -q math.tanh "$1" && sleep 60 ;; esac'
    suite.wrap("iree-compile", f'{hang}; : > "$(echo "$*" | sed "s/.* -o //; s/ .*//")"')
    assert "raise --budget" in suite.shark("reduce", "m", "--budget=2").output
    folder = reduce(suite, "m")
    assert operations(folder) == ["math.tanh"]
    assert "sleep 1.5 " in (folder / "repro.sh").read_text()


def test_the_script_of_an_unsigned_output_passes_once_the_fault_is_gone(suite):
    pytest.importorskip("onnx")
    graphs.parsed(suite.root / "m.onnx", "(uint8[8] x) => (uint8[8] y) { y = Add(x, x) }")
    suite.row("m", framework="onnx", source="m.onnx", inputs="x:ui8[8]=1..15")
    suite.wrap("iree-compile", MISTAKING.format("s/onnx.Add/onnx.Mul/"))
    folder = reduce(suite, "m")
    assert fails_with_wrapped_tools(suite, folder) and replay(folder).returncode == 0


def test_a_failure_at_run_gets_the_values_that_bring_it_out(suite):
    mlir = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
      %a = math.absf %x : tensor<4xf32>
      %b = arith.mulf %a, %a : tensor<4xf32>
      %c = arith.negf %b : tensor<4xf32>
      %i = arith.constant 3 : index
      %last = tensor.extract %c[%i] : tensor<4xf32>
      %least = arith.constant -10.0 : f32
      %fine = arith.cmpf ogt, %last, %least : f32
      cf.assert %fine, "too low"
      %d = math.sin %c : tensor<4xf32>
      return %d : tensor<4xf32>
    }"""
    suite.entry("m", mlir)
    suite.wrap("iree-compile", 'echo "warning: of no consequence" >&2; exec "$REAL" "$@"')
    folder = reduce(suite, "m")
    assert not {"math.absf", "arith.mulf", "math.sin"} & {*operations(folder)}
    assert abs(np.fromfile(folder / "input0.bin", np.float32)[3]) == 16
    replayed = replay(folder)
    assert replayed.returncode and "too low" in replayed.stderr


@pytest.mark.long
def test_a_layer_comes_down_to_the_part_of_it_that_is_wrong(suite):
    kind = "tensor<8x8xf32>"
    mlir = f"""func.func @forward(%x: {kind}) -> {kind} {{
      %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({kind}, {kind}) -> {kind}
      %1 = chlo.erf %0 : {kind} -> {kind}
      return %1 : {kind}
    }}"""
    x = np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype(np.float32)
    suite.entry("m", mlir, [x], [np.vectorize(math.erf, [np.float32])(x @ x)])
    # The fault is below the framework's dialect: in a division, which only the lowering has.
    suite.wrap(
        "iree-compile",
        'case "$*" in *--compile-to*) exec "$REAL" "$@" ;; esac; f=$1; shift\n'
        '"$REAL" "$f" --compile-to=input | sed s/arith.divf/arith.mulf/ | "$REAL" - "$@"',
    )
    folder = reduce(suite, "m", "--against", PLAIN)
    assert [x for x in operations(folder) if x != "arith.constant"] == [
        "linalg.generic",
        "arith.divf",
    ]


@pytest.mark.long
def test_it_goes_on_to_the_dispatch_that_fails_alone(suite):
    kind = "tensor<4x4xf32>"
    product = f"linalg.matmul ins(%x, {{}} : {kind}, {kind}) outs(%z : {kind}) -> {kind}"
    mlir = f"""func.func @forward(%x: {kind}) -> {kind} {{
      %z = arith.constant dense<0.0> : {kind}
      %0 = {product.format("%x")}
      %1 = math.tanh %0 : {kind}
      %2 = {product.format("%1")}
      return %2 : {kind}
    }}"""
    x = rotation(4)
    suite.entry("m", mlir, [x], [x @ np.tanh(x @ x)])
    # No cut of the program shows this fault, and yet one of its two dispatches does.
    suite.wrap(
        "iree-compile",
        'case "$*" in *--compile-to*) exec "$REAL" "$@" ;; esac\n'
        '[ $(grep -c linalg.matmul "$1") = 2 ] || grep -q flow.dispatch "$1" || exec "$REAL" "$@"\n'
        + MISTAKING.format("s/math.tanh/math.erf/"),
    )
    folder = reduce(suite, "m", "--against", PLAIN, "-j1")
    assert (folder / "reduced.mlir").read_text().count("flow.dispatch.workgroups") == 1
    assert "math.tanh" in operations(folder) and replay(folder).returncode == 0


@pytest.mark.long
def test_in_generation_the_fault_may_be_in_what_an_earlier_call_handed_on(suite):
    kind, root = "tensor<4xf32>", suite.root
    (root / "two.mlir").write_text(f"""
    func.func @prefill(%x: {kind}) -> ({kind}, {kind}) {{
      %logits = math.sin %x : {kind}
      %cache = math.tanh %logits : {kind}
      return %logits, %cache : {kind}, {kind}
    }}
    func.func @decode(%cache: {kind}) -> {kind} {{
      %logits = math.exp %cache : {kind}
      return %logits : {kind}
    }}""")
    arrays = {"x": X, "first": np.sin(X), "second": np.exp(np.tanh(np.sin(X)))}
    x, first, second = (tensors.save(root, f"{n}.bin", n, array) for n, array in arrays.items())
    cache = Tensor("cache", "f32", (4,), "cache.bin")
    sets = (
        InputSet((x,), (first,), function="prefill", carried=(cache,)),
        InputSet((cache,), (second,), function="decode"),
    )
    programs = {"static": Program("two.mlir", "prefill", "auto", None, sets)}
    entry = Entry(root, Manifest(2, "m", "torch", programs, files={"two.mlir": File("two", 0)}))
    suite.wrap("iree-compile", MISTAKING.format("s/math.tanh/math.erf/"))
    settings = from_words([*suite.options(), "--save_fails"])
    result = run_case(
        Case(Row("m", "torch"), "static", Build(iree=suite.tools)), settings, entry=entry
    )
    assert "of decode" in result.message
    assert operations(reduce(suite, result.reproducer, "--against", PLAIN)) == ["math.tanh"]


def test_a_reproducer_reduces_wherever_it_is_and_so_does_the_result(suite):
    suite.entry("m", BAD_DISPATCH)
    moved = (suite.root / suite.case("m", "--save_fails").reproducer).rename(suite.root / "a b")
    shutil.rmtree(suite.tank)
    suite.list.unlink()
    record = json.loads((moved / "case.json").read_text())
    failure = record["result"].pop("failure")  # release d3a6cf2 had neither
    del record["judging"]
    (moved / "case.json").write_text(json.dumps(record))
    folder = reduce(suite, moved)
    assert sum(name.startswith("math.") for name in operations(folder)) == 1
    assert replay(folder).returncode
    assert json.loads((folder / "case.json").read_text())["result"]["failure"] == failure
    assert suite.shark("reduce", folder, "-o", "again", "--budget=0.1").status == 0
    suite.wrap("iree-compile", "kill -SEGV $$")
    assert "fails in another way here" in suite.shark("reduce", folder, "-o", "other").output


def test_an_interruption_and_the_budget_each_leave_the_best_so_far(suite):
    chain(suite)
    suite.wrap(
        "iree-compile",
        'n=$(grep -c " = " "$1"); case "$*" in *--compile-to*) exit 1 ;; esac\n'
        f"[ $n -lt 3 ] && touch '{suite.root}/stuck' && sleep 60; kill -SEGV $$",
    )
    process = suite.start("reduce", "m", "-o", "out", "-j1", *suite.options())
    wait_for((suite.root / "stuck").exists)
    process.send_signal(signal.SIGINT)
    ran = suite.finish(process)
    assert ran.status == 130 and operations(suite.root / "out") == CHAIN[:3]
    ran = suite.shark("reduce", "m", "-o", "short", "--budget=3")
    assert ran.status == 0 and "out of budget" in ran.output
    assert fails_with_wrapped_tools(suite, suite.root / "short")
    assert not list(suite.cache.glob("tmp/*"))


def test_what_cannot_be_reduced_is_named_and_no_folder_is_touched(suite):
    suite.entry("m")
    passing = suite.root / suite.case("m", "--save_repro").reproducer
    (mine := suite.root / "mine").mkdir()
    (mine / "notes.txt").write_text("mine")
    (broken := suite.root / "broken").mkdir()
    (broken / "case.json").write_text("{")
    for words, status, said in [
        (["m"], 1, "passes, so there is nothing to reduce; for the dynamic case, add --dynamic"),
        (["m", "-o", mine], 2, "is there already"),
        (["m", "-o", mine / "notes.txt/below"], 2, "cannot be made"),
        (["m", "--against", "nonsense"], 2, "is no folder or release"),
        (["m", "--against", "framework"], 2, "has no source"),
        ([passing], 2, "a case that did not fail"),
        ([passing, "--dynamic"], 2, "--dynamic is for a model"),
        ([broken], 2, "is not a whole reproducer"),
    ]:
        ran = suite.shark("reduce", *words)
        assert ran.status == status and said in ran.output, ran.output
    assert [path.name for path in mine.iterdir()] == ["notes.txt"]
    assert not (suite.root / "shark_reduced").exists()
