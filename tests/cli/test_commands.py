import argparse
import re
import shlex

import pytest

from shark import cli, settings
from tests.programs import binary


@pytest.mark.slow
def test_doctor_shows_what_is_found_and_how_to_get_the_rest(suite):
    ran = suite.shark("doctor")
    assert ran.status == 0 and "_mlir_libs/iree-compile" in ran.output
    assert "metal" in ran.output and "target host: compiles, runs and profiles" in ran.output
    assert not (suite.root / "shark_doctor").exists()


@pytest.mark.slow
def test_doctor_says_what_to_send_when_a_device_fails(suite):
    suite.wrap("iree-run-module", 'case "$*" in *dump_devices*) exit 0;; esac; kill -SEGV $$')
    ran = suite.shark("doctor")
    assert ran.status == 1 and "attach the folder shark_doctor" in ran.output
    assert "SIGSEGV" in (suite.root / "shark_doctor/cpu.txt").read_text()
    assert list(suite.root.glob("shark_doctor/*/repro.sh"))


def test_coverage_names_the_rows_that_add_no_operation(suite):
    for name, op in {"first": "addf", "again": "addf", "other": "mulf"}.items():
        suite.entry(name, binary(f"arith.{op}"))
    suite.row("absent")
    said = suite.shark("coverage").output
    assert (
        "2 variants of 2 operations: 2 arith\n1 rows add none: again_torch\n1 rows have no" in said
    )


def test_a_name_that_the_terminal_cannot_show_is_escaped(suite, monkeypatch):
    suite.row("Zoë")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    ran = suite.finish(suite.start("list", *suite.options()))
    assert ran.status == 0 and "Zo\\xeb" in ran.output


def test_a_misspelt_model_gets_a_suggestion(suite):
    suite.entry("org/resnet-50")
    for command in ("list", "analyze"):
        ran = suite.shark(command, "resnet50")
        assert ran.status == 2 and "close: org/resnet-50" in ran.output


def test_a_forgotten_list_is_asked_for(suite):
    (suite.root / "all_models.csv").unlink(missing_ok=True)
    for words in (["list"], ["gate", "None", "fast"], ["reduce", "mine"]):
        ran = suite.shark(*words, options=False)
        assert ran.status == 2 and "list with --models" in ran.output, ran.output


def test_every_option_has_both_spellings():
    parser = argparse.ArgumentParser()
    settings.declare(parser.add_argument)
    shown = parser.format_help()
    assert all(f"--{x}" in shown and f"--{x.replace('_', '-')}" in shown for x in settings.names())


def test_help_is_short_and_has_each_commands_own_default_device(suite):
    def shown(*words):
        ran = suite.shark(*words, options=False)
        assert ran.status == 0
        return " ".join(ran.output.split())

    check = shown("check", "--help")
    assert check.startswith("usage: shark check [options] MODEL Check")
    assert "--tank_url" in check and "--tank-url" not in check
    assert "present (default: cpu)" in check
    assert "--good IREE --bad IREE MODEL" in shown("bisect", "--help")
    for words in (["gate", "--help"], ["test", "-x", "-h"]):
        assert "cpu, cuda and vulkan that are present" in shown(*words)
    assert "--maxfail" not in shown("test", "--help")


def test_each_example_in_the_help_is_a_command_that_parses():
    parser = cli._parser()
    [commands] = [x for x in parser._actions if x.dest == "command"]
    helps = "".join(each.format_help() for each in commands.choices.values())
    examples = re.findall(r"^  shark (.*)", helps, re.MULTILINE)
    assert len(examples) > 15
    for example in examples:
        parser.parse_args(shlex.split(example))


def test_what_existing_scripts_pass(monkeypatch):
    monkeypatch.setenv("SHARK_TANK_URL", "gs://ours")
    monkeypatch.setenv("SHARK_UPLOAD_URL", "gs://runs")
    words = ["--dispatch_benchmarks", "None", "--tf32", "--local_tank_cache", ""]
    found = settings.from_words(words)
    assert (found.dispatch_benchmarks, found.enable_tf32) == (None, True)
    assert found.cache_dir.name == "shark_tank" and found.tank_url == "gs://ours"
    assert found.upload_url == "" and settings.from_words(["--ci"]).upload_url == "gs://runs"


@pytest.mark.parametrize(
    "word", ["--stage_timeout=0", "--shark_prefix=../x", "--device_target=rocm=gfx90a"]
)
def test_wrong_use_exits_with_2(suite, word):
    assert suite.shark("check", "hf:a/b", word).status == 2


def test_a_bare_enable_tf32_leaves_the_next_word_alone(suite):
    suite.entry("m")
    assert suite.shark("check", "--enable_tf32", "m").run["options"]["enable_tf32"] is True
    assert (
        suite.shark("check", "--enable_tf32", "false", "m").run["options"]["enable_tf32"] is False
    )
    assert suite.shark("check", "--enable_tf32=maybe", "m").status == 2
