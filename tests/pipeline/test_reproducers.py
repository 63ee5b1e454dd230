import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from shark.store.remote import Remote
from shark.toolchain.tools import Tools
from tests.programs import UNCOMPILABLE, X, binary, identity
from tests.suite import alive, wait_for

I8 = np.int8([1, -100, 100])
HALF = np.array([1, 2], ml_dtypes.bfloat16)
COMPLEX = np.complex64([1 + 2j, 3 - 1j])
HUGE = np.int64([2**60, 5])  # more digits than a float has
# It reaches code generation, which has no sine for f128.
BAD_DISPATCH = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = math.erfc %x : tensor<4xf32>
  %1 = math.cbrt %0 : tensor<4xf32>
  %2 = arith.extf %1 : tensor<4xf32> to tensor<4xf128>
  %3 = math.sin %2 : tensor<4xf128>
  %4 = arith.truncf %3 : tensor<4xf128> to tensor<4xf32>
  return %4 : tensor<4xf32>
}"""


def replay(folder, *words, tools=("iree-compile", "iree-run-module"), **variables):
    """Run repro.sh from elsewhere, with only the system's commands and these of IREE's."""
    (bin_ := folder.parent / f"bin{len(tools)}").mkdir(exist_ok=True)
    for tool in tools:
        (bin_ / tool).unlink(missing_ok=True)
        (bin_ / tool).symlink_to(Tools().path(tool))
    path = {"PATH": f"{bin_}{os.pathsep}/usr/bin{os.pathsep}/bin", **variables}
    return subprocess.run(
        [folder / "repro.sh", *words], cwd="/", env=path, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_reproducer_works_from_anywhere_without_the_tank_or_cache(suite):
    suite.entry("right", padding=1000)
    suite.entry("wrong", binary("arith.mulf"), padding=1000)
    ran = suite.test("--save_repro", "-k", "static")
    assert "reproducer: shark_tmp/wrong_torch_static_cpu" in ran.output
    moved = (suite.root / "shark_tmp").rename(suite.root / "a folder's $name")
    for folder in (suite.tank, suite.cache, suite.root / "maker"):
        shutil.rmtree(folder)
    right, wrong = (moved / f"{name}_torch_static_cpu" for name in ("right", "wrong"))
    assert {"static.mlir", "weights.irpa", "module.vmfb", "actual0_0.bin", "case.log"} <= {
        path.name for path in wrong.iterdir()
    }
    assert (
        str(suite.root) not in (wrong / "repro.sh").read_text() + (wrong / "README.md").read_text()
    )
    assert "values outside" in (wrong / "README.md").read_text()
    assert [replay(x).returncode for x in (right, wrong)] == [0, 1]
    only_runtime = [replay(x, "--skip-compile", tools=["iree-run-module"]) for x in (right, wrong)]
    assert [x.returncode for x in only_runtime] == [0, 1]
    (wrong / "static.mlir").write_text(binary())
    assert replay(wrong).returncode == 0


@pytest.mark.parametrize(
    ("kind", "given", "golden", "cells"),
    [
        ("4xf32", X, X + np.float32(0.4), {"atol": "0.5"}),
        ("4xf32", X, X * np.float32(1.05), {"rtol": "0.04"}),
        ("4xf32", X, X + np.float32(0.4), {"atol": "0.5", "min_snr": "30"}),
        ("4xf32", X, X + np.float32(0.01), {"atol": "0.5", "min_snr": "30"}),
        ("3xi8", I8, I8 + 1, {"atol": "1.9"}),
        ("3xi8", I8, I8 + 2, {"atol": "1.9"}),
        ("3xi8", I8, I8.reshape(1, 3), {"atol": "1"}),
        ("3xi8", I8.view("u1"), I8.view("u1"), {"atol": "0"}),
        ("3xi8", I8.view("u1"), I8.view("u1") + 1, {"atol": "1"}),
        ("3xi1", I8 > 0, I8 > 0, {}),
        ("3xi1", I8 > 0, I8 > 1, {}),
        ("2xbf16", HALF, HALF * 2, {}),
        ("2x2xf32", X.reshape(2, 2), None, {}),
        ("4xf32", X, X[::-1], {"atol": "inf", "min_cosine": "0.99"}),
        ("4xf32", X, 2 * X, {"atol": "inf", "min_cosine": "0.99"}),
        ("2xbf16", HALF, HALF + HALF.dtype.type(0.25), {"atol": "1", "min_snr": "40"}),
        ("2xbf16", HALF, HALF, {"min_snr": "40"}),
        ("2xcomplex<f32>", COMPLEX, COMPLEX, {}),
        ("2xcomplex<f32>", COMPLEX, COMPLEX.conj(), {}),
        ("2xi64", HUGE, HUGE + 2, {"atol": "1"}),
        ("2xi64", HUGE, HUGE + 1, {"atol": "1"}),
    ],
)
@pytest.mark.slow
def test_the_script_and_the_suite_give_one_verdict(suite, kind, given, golden, cells):
    suite.entry(
        "m", identity(kind), [given], list(given) if golden is None else [golden], cells=cells
    )
    result = suite.case("m", "--save_repro")
    assert result.stage in (None, "compare"), result.message
    replayed = replay(suite.root / result.reproducer, "--skip-compile")
    assert (replayed.returncode == 0) == (result.outcome == "passed"), (
        replayed.stdout + replayed.stderr
    )


def test_the_comparison_needs_only_numpy_and_without_it_nothing_passes(suite):
    suite.entry("m", identity("4xf32"), [X], [X], cells={"min_snr": "30"})
    folder = suite.root / suite.case("m", "--save_repro").reproducer
    assert "Python with `numpy`" in (folder / "README.md").read_text()
    script = (folder / "repro.sh").read_text()
    (folder / "repro.sh").write_text(script.replace(sys.executable, "/on/another/machine"))
    (packages := suite.root / "packages").mkdir()
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)
    bare = suite.root / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    before = sorted(folder.iterdir())
    ran = replay(folder, PYTHON=str(bare), PYTHONPATH=str(packages))
    assert ran.returncode == 0 and sorted(folder.iterdir()) == before, ran.stderr
    ran = replay(folder, PYTHON=str(bare))
    assert ran.returncode == 2 and "was not checked: set PYTHON" in ran.stderr


def test_a_compile_failure_names_its_pass_and_brings_a_dispatch_that_fails_alone(suite):
    suite.entry("late", BAD_DISPATCH)
    suite.entry("early", UNCOMPILABLE)
    suite.entry("unread", UNCOMPILABLE.replace("arith.addf", "no.such"))
    late, early, unread = (
        suite.root / suite.case(x, "--save_fails").reproducer for x in ("late", "early", "unread")
    )
    assert all(replay(each).returncode for each in (late, early, unread))
    report = (late / "README.md").read_text()
    assert report.startswith(r"### \[cpu\] ConvertToLLVMPass fails: failed to legalize operation")
    assert "fails by itself" in report and "is `iree-convert-to-llvm`" in report
    assert [(each / "dispatch.mlir").exists() for each in (late, early)] == [True, False]
    assert not (unread / "before_pass.mlir").exists()
    for folder in (late, early):
        command = [Tools().path("iree-opt"), "--run-reproducer", "before_pass.mlir"]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        error = json.loads((folder / "case.json").read_text())["result"]["failure"]["diagnostic"]
        assert ran.returncode and error[:25] in ran.stderr
    assert "llvm.func" not in (late / "before_pass.mlir").read_text()


@pytest.mark.slow
def test_a_script_keeps_its_deadline_where_there_is_no_timeout_command(suite):
    suite.entry("m", cells={"timeout": "1"})
    suite.wrap("iree-compile", f"sleep 60 & echo $! > '{suite.root}/pid'; wait")
    folder = suite.root / suite.case("m", "--save_fails").reproducer
    (commands := suite.root / "commands").mkdir()
    for name in filter(shutil.which, ("dirname", "sleep", "pgrep", "sed")):
        (commands / name).symlink_to(shutil.which(name))
    ran = replay(folder, PATH=f"{suite.tools}{os.pathsep}{commands}")
    assert ran.returncode == 124 and "iree-compile was stopped after 1 s" in ran.stderr
    if shutil.which("pgrep"):
        wait_for(lambda: not alive(int((suite.root / "pid").read_text())), 20)
    suite.wrap("iree-compile", "echo mended > module.vmfb")
    assert replay(folder, PATH=f"{suite.tools}{os.pathsep}{commands}").returncode == 0
    suite.wrap("iree-compile", "exit 7")
    assert replay(folder, PATH=f"{suite.tools}{os.pathsep}{commands}").returncode == 7


@pytest.mark.parametrize("ledger", [True, False], ids=["today", "earlier release"])
@pytest.mark.slow
def test_notes_in_a_reproducers_folder_stay(suite, ledger):
    suite.entry("m", goldens=[3 * X])
    folder = suite.root / suite.case("m", "--save_fails").reproducer
    notes = {"notes.txt", "mine.mlir", "flag_notes", "actual_mine.bin"}
    for name in notes:
        (folder / name).write_text("mine")
    if not ledger:
        (folder / ".shark_reproducer").unlink()
    assert suite.case("m", "--save_fails").reproducer and replay(folder).returncode == 1
    suite.entry("m")
    assert suite.case("m", "--save_fails", "--update_tank").outcome == "passed"
    assert {path.name for path in folder.iterdir()} == notes
    (folder / "README.md").write_text("mine")
    assert "README.md is not the suite's" in suite.case("m", "--save_repro").message
    assert (folder / "README.md").read_text() == "mine"


def test_a_case_that_passes_leaves_no_files(suite):
    suite.entry("m", goldens=[3 * X])
    assert suite.case("m", "--save_fails").reproducer
    suite.entry("m")
    assert not suite.case("m", "--save_fails", "--update_tank").reproducer
    assert not [*suite.root.glob("shark_tmp/*"), *suite.cache.glob("tmp/*")]


@pytest.mark.server
def test_ci_uploads_failures_under_the_sha(suite, bucket):
    suite.entry("m", goldens=[3 * X])
    assert "there is no --upload_url" in suite.case("m", "--ci").warnings[0]
    url = bucket("gs")
    result = suite.case("m", "--ci", "--ci_sha=abc123", f"--upload_url={url}")
    assert result.reproducer == f"{url}/abc123/m_torch_static_cpu"
    assert "repro.sh" in Remote(url).list("abc123/m_torch_static_cpu")


WEIGHTED = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = arith.constant dense<[1.0, 7.625, 2.0, 3.0]> : tensor<4xf32>
  %0 = arith.mulf %x, %w : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""
# The compiler's error quotes this constant.
QUOTED = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "torch.operator"() {name = "onnx.No", w = dense<[7.625, 1.0]> : tensor<2xf32>}
    : () -> !torch.vtensor<[4],f32>
  %1 = torch_c.to_builtin_tensor %0 : !torch.vtensor<[4],f32> -> tensor<4xf32>
  return %1 : tensor<4xf32>
}"""


@pytest.mark.parametrize("mlir", [WEIGHTED, QUOTED], ids=["mismatch", "error"])
@pytest.mark.slow
def test_a_model_and_its_data_are_uploaded_only_when_asked(suite, mlir):
    suite.entry("m", mlir)
    (local := suite.root / "shark_tmp/m_torch_static_cpu").mkdir(parents=True)
    (local / "notes.txt").write_text("mine")

    def uploaded(sha, *words):
        suite.case("m", "--ci", f"--ci_sha={sha}", f"--upload_url={suite.root / 'store'}", *words)
        return suite.root / "store" / sha / local.name

    sent = uploaded("a")
    assert {x.name for x in sent.iterdir()} == {"README.md", "repro.sh", "case.json", "case.log"}
    assert [path.name for path in sent.iterdir() if "7.625" in path.read_text()] == []
    [program] = (x.name for x in local.glob("*.mlir") if x.name != "before_pass.mlir")
    assert "--upload_models" in (sent / "README.md").read_text()
    assert program in (sent / "README.md").read_text().splitlines()[-1]
    assert "7.625" in (local / "README.md").read_text()
    (sent / "repro.sh").chmod(0o755)
    assert "nothing was checked" in replay(sent).stderr
    whole = uploaded("b", "--upload_models")
    (whole / "repro.sh").chmod(0o755)
    assert replay(whole).returncode == 1 and not (whole / "notes.txt").exists()


@pytest.mark.slow
def test_an_upload_that_fails_is_red(suite, web):
    suite.entry("m")
    web.fault = lambda request: request.command == "PUT" and not request.send_error(500)
    ran = suite.test("--ci", "--ci_sha=abc", f"--upload_url={web.url}/runs")
    assert (
        ran.status == 1 and "the results were not uploaded" in ran.output and not ran.run["green"]
    )


def test_repeat_fails_outputs_that_wander_within_the_tolerance(suite):
    suite.entry("m")
    assert suite.case("m", "--repeat=3").outcome == "passed"
    last_bit = "printf '\\001' | dd of=$(ls cache/tmp/*/*.npy) bs=1 seek=128 conv=notrunc"
    suite.wrap("iree-run-module", f'"$REAL" "$@"; [ -e once ] && {last_bit}; touch once')
    result = suite.case("m", "--repeat=2", "--save_fails")
    assert result.stage == "compare" and "run 2 of input set 0 is not the first" in result.message
    assert replay(suite.root / result.reproducer).returncode == 0  # the real tool is steady


def test_a_reproducer_goes_to_repro_dir_and_a_case_without_one_says_so(suite):
    suite.entry("m")
    suite.row("absent")
    words = ["--save_repro", "--repro_dir=elsewhere"]
    assert suite.case("m", *words).outcome == "passed"
    assert (suite.root / "elsewhere/m_torch_static_cpu/repro.sh").exists()
    assert "has no reproducer" in suite.case("absent", *words).warnings[0]


def test_the_readme_is_a_bug_report_whose_commands_show_the_fault(suite):
    suite.entry("m", binary("arith.mulf"))
    result = suite.case("m", "--save_fails")
    folder = suite.root / result.reproducer
    readme = (folder / "README.md").read_text()
    assert binary("arith.mulf") in readme and "reduce it: shark reduce m " in result.message
    assert all(name in readme for name in ("| CPU features |", "| iree-base-runtime |"))
    commands = readme.partition("```sh\n")[2].partition("```")[0]
    path = os.pathsep.join(str(Tools().path(x).parent) for x in ("iree-compile", "iree-run-module"))

    def status():
        return subprocess.run(["/bin/sh", "-ec", commands], cwd=folder, env={"PATH": path})

    assert status().returncode == 1
    (folder / "static.mlir").write_text(binary())
    assert status().returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "status"), [(2, 0), (3, 1)])
def test_complex_numbers_go_through_irees_own_tools(suite, factor, status):
    twice = """func.func @forward(%x: tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>> {
      %0 = stablehlo.add %x, %x : tensor<2xcomplex<f32>>
      return %0 : tensor<2xcomplex<f32>> }"""
    (suite.root / "m.mlir").write_text(twice)
    COMPLEX.tofile(suite.root / "x.bin")
    (factor * COMPLEX).tofile(suite.root / "y.bin")
    (suite.root / "m.flags").write_text("--input=2xcf64=@x.bin\n--expected_output=2xcf64=@y.bin")
    suite.row("m", framework="mlir", source="m.mlir", data="m.flags")
    suite.wrap("iree-run-module", 'exec "$REAL" "$@"')  # so the resident runner is not used
    result = suite.case("m", "--save_repro")
    assert result.stage == (None, "compare")[status], result.message
    replayed = replay(suite.root / result.reproducer)
    said = replayed.stdout + replayed.stderr
    assert replayed.returncode == status and ("[FAILED]" in said) == status


@pytest.mark.slow
@pytest.mark.parametrize(("start", "status"), [(1, 0), (0, 1)])
def test_an_unsigned_output_may_come_back_without_a_sign(suite, start, status):
    """As those of torch and ONNX do. iree-run-module takes that for another type."""
    part = """func.func @forward(%x: tensor<3xi8>) -> tensor<2xi8> {
      %0 = tensor.extract_slice %x[1][2][1] : tensor<3xi8> to tensor<2xi8>
      return %0 : tensor<2xi8> }"""
    given = np.uint8([1, 200, 255])
    suite.entry("m", part, [given], [given[start:][:2]])
    replayed = replay(suite.root / suite.case("m", "--save_repro").reproducer, "--skip-compile")
    assert replayed.returncode == status and "metadata" not in replayed.stdout
