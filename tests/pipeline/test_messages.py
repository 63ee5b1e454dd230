"""IREE's own words reach the user, and the commands that are offered run as they are printed."""

import re
import shlex
from pathlib import Path

import pytest

from shark.toolchain.diagnostics import signature
from tests.programs import DOUBLE, UNCOMPILABLE, X

CHATTER = "yes 'a.mlir:1:1: warning: nothing much' | head -c 3000000 >&2"


@pytest.mark.slow
def test_an_error_after_megabytes_of_warnings_is_shown_and_its_log_is_kept_whole(suite):
    suite.entry("m", UNCOMPILABLE)
    suite.wrap("iree-compile", f'{CHATTER}; echo >&2; exec "$REAL" "$@"')
    for words in (["-n1"], []):  # the second run has the rejection from the cache
        ran = suite.test("-k", "static", *words)
        result, log = ran.result("m"), ran.folder / ran.result("m")["log"]
        assert "error: " in result["message"] and f"full log: {log}" in ran.output
        assert log.stat().st_size > 3e6 and "error: " in log.read_text()[3_000_000:]
    assert suite.shark("merge", ran.folder, "-o", "merged").status == 1
    assert suite.shark("upload", "merged", "--upload_url=up", "--ci_sha=abc").status == 0
    assert next(suite.root.glob("up/*/logs/*.log")).read_bytes() == log.read_bytes()
    suite.entry("m")
    assert suite.test("-k", "static", "--update_tank").status == 0 and not log.exists()


@pytest.mark.parametrize("ending", ["kill -SEGV $$", "exit 1", "sleep 60"])
def test_the_runtimes_log_is_kept_however_it_ends(suite, ending):
    suite.entry("m")
    assert not suite.case("m").log
    suite.wrap("iree-run-module", f"seq 100 >&2; {ending}")
    result = suite.case("m", "--stage_timeout=0.3")
    assert result.stage == "run" and (suite.cache / "last_run" / result.log).read_text().endswith(
        "99\n100\n"
    )


def test_a_command_without_results_keeps_the_log_too(suite):
    suite.entry("m", UNCOMPILABLE)
    [path] = re.findall("full log: (.*)", suite.shark("tune", "m").output)
    assert "error: " in Path(path).read_text()


def test_an_error_whose_location_is_a_name_keeps_its_text(suite):
    suite.entry("m")
    error = '<unknown>:0: error: loc(fused["a (b)", "c"]): no \\"Foo\\" here loc("x"("y")) at all'
    suite.wrap(
        "iree-compile", f"""case $* in *=start*) exit 0;; esac; echo '{error}' >&2; exit 1"""
    )
    assert suite.case("m").message.startswith('a (b): error: no \\"Foo\\" here at all\n')


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            "a.mlir:3:9: error: 'x.y' op has 0, expected 1",
            "fc: error: 'x.y' op has 2, expected 3",
            True,
        ),
        ("error: no tensor<1x64xf32> in @f_2", "error: no tensor<?x8x8xf32> in @main_7", True),
        ("error: illegal: %3 = 'a.b'(%1)", "error: illegal: %70:2 = 'a.b'(%6, %2)", True),
        ("cannot open /a/b/c.bin at 0x1f", "cannot open /d/e.bin at 0xffa0", True),
        (
            "error: cannot legalize 'vector.broadcast'",
            "error: cannot legalize 'vector.splat'",
            False,
        ),
        ("error: no tensor<4xf32>", "error: no tensor<4xi64>", False),
        (
            'error: no: %0 = "o"() {name = "onnx.Det"}',
            'error: no: %0 = "o"() {name = "onnx.If"}',
            False,
        ),
    ],
)
def test_a_signature_keeps_what_does_not_drift(one, other, same):
    assert (signature(one) == signature(other)) == same


@pytest.mark.parametrize(
    ("mlir", "inputs"),
    [
        (DOUBLE.replace("arith.addf", "mhlo.add"), [X]),
        (DOUBLE.replace("@forward", "@other"), [X]),
        (DOUBLE, [X, X]),
        (DOUBLE, [X[:3]]),
    ],
    ids=["unparsable", "function", "count", "shape"],
)
def test_a_plain_entry_that_is_at_fault_is_no_known_failure(suite, mlir, inputs):
    suite.plain("m", mlir, inputs, cells={"xfail_cpu": "compile run"})
    for _ in range(2):  # and from the cache
        result = suite.case("m")
        assert (result.outcome, result.cause) == ("failed", "setup")


def test_a_hint_has_the_options_that_it_needs(suite):
    suite.entry("-m 1", DOUBLE.replace("arith.addf", "mhlo.add"))
    suite.list.rename("my list.csv")
    ran = suite.test("--models=my list.csv", "-k", "static")
    hint = shlex.split(re.search(r"shark (build .*)", ran.result("-m 1")["message"])[1])
    again = suite.shark(*hint, options=False)
    assert "-m 1 (torch) failed at fetch" in again.output and "has no source" in again.output
