"""Runs on several named devices, with a compiler that is wrong for some of them."""

import csv
import json

import pytest

from shark.catalog.read import read_rows
from shark.runs import changes
from shark.runs.update_xfails import update_list
from shark.schema.case import Case
from shark.settings import from_words
from shark.toolchain.builds import builds_of
from tests import stored_runs
from tests.builds import build
from tests.programs import binary
from tests.suite import x86_only


def wrong_where(suite, pattern):
    """The compiler takes x * x for x + x, where its arguments fit the pattern."""
    (other := suite.root / "other.mlir").write_text(binary("arith.mulf"))
    swap = f"""case "$*" in {pattern}) shift; set -- '{other}' "$@";; esac"""
    suite.wrap("iree-compile", f'{swap}\nexec "$REAL" "$@"')


def update(suite, *devices):
    """What --update_xfails does. Returns the row's xfail cells."""
    builds = builds_of(from_words([f"--device={','.join(devices)}"]))
    cases = [Case(read_rows(suite.list)[0], "static", each) for each in builds]
    update_list(suite.list, [(case, suite.case("m", device=case.device)) for case in cases])
    [row] = csv.DictReader(suite.list.read_text().splitlines())
    assert not any(suite.case("m", device=device).red for device in devices)
    return {x[6:]: cell for x, cell in row.items() if x[:6] == "xfail_" and x != "xfail_reason"}


@pytest.mark.slow
@x86_only
def test_one_run_has_one_table_and_says_where_a_failure_passes(suite):
    suite.entry("m")
    wrong_where(suite, "*=O3*")
    ran = suite.test("--device=cpu,o3,x86-64-v2,riscv64", "-v", "--update_xfails")
    assert ran.status == 1
    table = [line.split() for line in ran.output.partition("= models =")[2].splitlines()]
    assert ["m", "torch", "pass", "FAIL", "compare", "pass", "compiled"] in table
    assert any(line[:5] == ["compiled", "for", "host", "host", "x86-64-v2"] for line in table)
    assert "it fails on o3, and passes on cpu, x86-64-v2" in ran.output
    assert "shark reduce --against=cpu m --framework=torch --device=o3" in ran.output
    assert ran.result("m", device="o3")["passes_on"] == ["cpu", "x86-64-v2"]
    assert "m (torch, static, cpu) passed: bit-exact" in ran.output
    assert "xfail_o3 is now compare" in ran.output and "xfail_cpu" not in suite.list.read_text()
    assert [suite.case("m", device=x).outcome for x in ("cpu", "o3")] == ["passed", "xfailed"]


@pytest.mark.slow
def test_a_cell_is_written_only_where_a_device_differs_from_what_it_inherits(suite):
    def records():
        return list(json.loads((suite.root / "all_models.marks.json").read_text())["cases"])

    suite.entry("m")
    wrong_where(suite, "*llvm-cpu*")
    assert update(suite, "o3", "cpu") == {"cpu": "static:compare"}
    assert records() == ["m_torch_static_cpu"]
    wrong_where(suite, "*=O3*")
    assert update(suite, "o3", "cpu") == {"cpu": "False", "o3": "static:compare"}
    assert records() == ["m_torch_static_o3"]
    suite.entry("m")
    wrong_where(suite, "*=O3*) ;; *llvm-cpu*")
    assert update(suite, "o3", "cpu") == {"cpu": "static:compare", "o3": "False"}


def test_a_case_that_is_marked_skip_is_not_even_fetched(suite):
    suite.row("m", xfail_o3="static:skip")
    skipped = suite.case("m", device="o3")
    assert (skipped.outcome, skipped.message) == ("skipped", "marked skip in xfail_o3")
    assert suite.case("m", device="o3", shape="dynamic").stage == "fetch"
    assert suite.case("m").stage == "fetch"
    assert update(suite, "o3") == {"o3": "static:skip"}


def test_a_vendor_has_its_own_compiler_flags_and_driver(suite):
    suite.entry("m")
    # Its compiler has one flag that the real one lacks, and knows none of the CPU's.
    script = """case "$*" in *llvm*) exit 1;; esac
        for x; do shift; [ "$x" = --acme-fast ] || set -- "$@" "$x"; done"""
    build(suite, "acme", script=script)
    (suite.root / "devices.toml").write_text(
        """[acme]
        iree_dir = "builds/acme"
        flags = "--iree-hal-target-backends=vmvx --acme-fast"
        driver = "local-sync"
        """
    )
    result = suite.case("m", device="acme")
    assert result.outcome == "passed", result.message
    assert "builds/acme" in result.commands[0] and "--device=local-sync" in result.commands[-1]
    assert "builds/acme" not in suite.case("m").commands[0]


@pytest.mark.long
@pytest.mark.slow
def test_the_gate_checks_each_device_on_both_sides(suite):
    suite.entry("m")
    wrong_where(suite, "*=O3*")
    new = suite.tools.rename(suite.root / "new")
    ran = suite.shark("gate", "None", new, "--device=cpu,o3", "-k", "static", "--budget=1")
    found = {x["id"]: x for x in json.loads((ran.folder / "gate.json").read_text())["cases"]}
    assert ran.status == 1 and found["m_torch_static_cpu"]["finding"] == "passes"
    assert found["m_torch_static_o3"]["finding"] == "new failure"
    assert "--device=o3" in found["m_torch_static_o3"]["command"]


def on(device, *arguments, **facts):
    named = {"id": f"m_torch_static_{device}", "device": device, "device_kind": "cpu"}
    return stored_runs.result("m", *arguments, **named, **facts)


def test_merged_parts_say_where_a_failure_passes_and_a_vendor_keeps_its_compiler(suite):
    failure = {"stage": "run", "kind": "error", "diagnostic": "no"}
    parts = [
        stored_runs.result("m", compiler="3.14.0"),
        on("acme", "failed", failure=failure, compiler="9"),
    ]
    folders = [stored_runs.write(suite.root / str(n), [x]) for n, x in enumerate(parts)]
    ran = suite.shark("merge", *folders, "-o", "shark_results")
    assert ran.result("m", device="acme")["passes_on"] == ["cpu"]
    stored_runs.write(folders[0], [stored_runs.result("m", compiler="9")])
    assert "different compilers" in suite.shark("merge", *folders, "-o", "other").output


def test_two_boards_timings_are_never_compared():
    def verdict(board):
        base, new = on("pi", seconds=1, machine="a"), on("pi", seconds=2, machine=board)
        return changes.stored_latency(base, new, 0.05).verdict

    assert [verdict("a"), verdict("b")] == ["slower", "incomparable"]


def test_a_night_on_a_cpu_without_the_features_is_no_regression():
    def finding(device_name):
        new = on("x86-64-v4", "skipped", reached="compile", device_name=device_name)
        return changes.finding(on("x86-64-v4"), new)

    assert [finding("an older CPU"), finding("")] == ["compiles", "vanished"]
