import os
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

from shark.store.remote import Remote
from shark.toolchain.tools import Tools
from tests.programs import UNCOMPILABLE, X, binary, identity

I8 = np.int8([1, -100, 100])
HALF = np.array([1, 2], ml_dtypes.bfloat16)
# It reaches code generation, which has no sine for f128.
BAD_DISPATCH = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = math.erfc %x : tensor<4xf32>
  %1 = math.cbrt %0 : tensor<4xf32>
  %2 = arith.extf %1 : tensor<4xf32> to tensor<4xf128>
  %3 = math.sin %2 : tensor<4xf128>
  %4 = arith.truncf %3 : tensor<4xf128> to tensor<4xf32>
  return %4 : tensor<4xf32>
}"""


def replay(folder, *words, tools=("iree-compile", "iree-run-module")):
    """Run repro.sh from elsewhere, with only the system's commands and these of IREE's."""
    (bin_ := folder.parent / f"bin{len(tools)}").mkdir(exist_ok=True)
    for tool in tools:
        (bin_ / tool).unlink(missing_ok=True)
        (bin_ / tool).symlink_to(Tools().path(tool))
    path = {"PATH": f"{bin_}{os.pathsep}/usr/bin{os.pathsep}/bin"}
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
    assert {"static.mlir", "weights.irpa", "module.vmfb", "actual1_0.bin", "case.log"} <= {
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
    ],
)
def test_the_script_and_the_suite_give_one_verdict(suite, kind, given, golden, cells):
    suite.plain(
        "m", identity(kind), [given], list(given) if golden is None else [golden], cells=cells
    )
    result = suite.case("m", "--save_repro")
    replayed = replay(suite.root / result.reproducer, "--skip-compile")
    assert (replayed.returncode == 0) == (result.outcome == "passed"), (
        replayed.stdout + replayed.stderr
    )


def test_a_compile_failure_brings_its_dispatch_only_if_that_fails_alone(suite):
    suite.plain("late", BAD_DISPATCH)
    suite.plain("early", UNCOMPILABLE.replace("arith.addf", "no.such"))
    late, early = (suite.root / suite.case(x, "--save_fails").reproducer for x in ("late", "early"))
    assert replay(late).returncode and replay(early).returncode
    assert (late / "dispatch.mlir").exists() and "fails by itself" in (
        late / "README.md"
    ).read_text()
    assert not (early / "dispatch.mlir").exists()


def test_a_case_that_passes_leaves_no_files(suite):
    suite.plain("m", goldens=[3 * X])
    assert suite.case("m", "--save_fails").reproducer
    suite.plain("m")
    assert not suite.case("m", "--save_fails", "--update_tank").reproducer
    assert not [*suite.root.glob("shark_tmp/*"), *suite.cache.glob("tmp/*")]


@pytest.mark.server
def test_ci_uploads_failures_under_the_sha(suite, bucket):
    suite.plain("m", goldens=[3 * X])
    assert "there is no --upload_url" in suite.case("m", "--ci").warnings[0]
    url = bucket("gs")
    result = suite.case("m", "--ci", "--ci_sha=abc123", f"--upload_url={url}")
    assert result.reproducer == f"{url}/abc123/m_torch_static_cpu"
    assert "repro.sh" in Remote(url).list("abc123/m_torch_static_cpu")


@pytest.mark.slow
def test_an_upload_that_fails_is_red(suite, web):
    suite.plain("m")
    web.fault = lambda request: request.command == "PUT" and not request.send_error(500)
    ran = suite.test("--ci", "--ci_sha=abc", f"--upload_url={web.url}/runs")
    assert (
        ran.status == 1 and "the results were not uploaded" in ran.output and not ran.run["green"]
    )


def test_repeat_fails_outputs_that_wander_within_the_tolerance(suite):
    suite.plain("m")
    assert suite.case("m", "--repeat=3").outcome == "passed"
    last_bit = "printf '\\001' | dd of=$(ls cache/tmp/*/*.npy) bs=1 seek=128 conv=notrunc"
    suite.wrap("iree-run-module", f'"$REAL" "$@"; [ -e once ] && {last_bit}; touch once')
    result = suite.case("m", "--repeat=2", "--save_fails")
    assert result.stage == "compare" and "run 2 of input set 0 is not the first" in result.message
    assert replay(suite.root / result.reproducer).returncode == 0  # the real tool is steady


def test_a_reproducer_goes_to_repro_dir_and_a_case_without_one_says_so(suite):
    suite.plain("m")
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
