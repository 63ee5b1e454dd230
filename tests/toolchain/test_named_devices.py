"""devices.toml, and the columns and commands of the devices that it names."""

import shlex
from pathlib import Path

import pytest

from shark.catalog.read import read_rows
from shark.errors import UsageError
from shark.pipeline.commands import command_for
from shark.runs.nightly.timing import earlier_build
from shark.schema.case import Case
from shark.schema.night import Reference
from shark.settings import from_words
from shark.toolchain.builds import builds_of
from shark.toolchain.named_devices import parse_devices
from tests.suite import x86_only

FILE = """\
[tiled]
device = "cpu"
target = "x86-64-v3"
flags = "--iree-opt-level=O3 --iree-opt-data-tiling"

[pi5]
device = "arm64"  # a comment
runner = "ssh://pi@pi5.local"
runtime_dir = "iree"
flags = [
  "--iree-opt-level=O2",
]

[pi5-one-core]
device = "pi5"
run_flags = "--task_topology_group_count=1"
"""


def case(suite, device, header="", cells="", *words):
    (suite.root / "devices.toml").write_text(FILE)
    suite.list.write_text(f"model_name,framework,{header}\nm,torch,{cells}\n")
    [build] = builds_of(from_words([f"--device={device}", *words]))
    return Case(read_rows(suite.list)[0], "static", build)


def test_a_device_has_the_keys_of_the_one_that_it_starts_from(suite):
    one = case(suite, "pi5-one-core")
    assert (one.id, one.kind) == ("m_torch_static_pi5-one-core", "cpu")
    assert (one.build.target, one.build.runner) == ("cortex-a76", "ssh://pi@pi5.local")
    assert one.build.runtime_dir == "iree"  # it is the board's, so it does not start at the list
    triple = "--iree-llvmcpu-target-triple=aarch64-unknown-linux-gnu"
    assert one.flags == (triple, "--iree-opt-level=O2")
    assert one.run_flags == ("--task_topology_group_count=1",)


def test_it_takes_the_rows_flags_and_its_own_cells_but_not_the_hosts(suite):
    cells = "flags,flags_cpu,Flags X86-64-v2,run_flags_cpu", "img2col,data-tiling,nhcw-nhwc,--a=1"
    named, host = (case(suite, device, *cells) for device in ("x86-64-v2", "cpu"))
    assert [flag for flag in named.flags if flag[0] != "-"] == ["img2col", "nhcw-nhwc"]
    assert (host.flags, host.run_flags) == (("img2col", "data-tiling"), ("--a=1",))
    assert named.run_flags == ()


@pytest.mark.parametrize(
    ("cells", "marks"),
    [("compile,,", "compile"), ("compile,run,", "run"), ("compile,run,False", ""), (",False,", "")],
)
def test_an_empty_cell_takes_the_marks_of_the_device_that_it_starts_from(suite, cells, marks):
    found = case(suite, "pi5", "xfail_cpu,xfail_arm64,xfail_pi5", cells).marks
    assert " ".join(map(str, found)) == marks


@pytest.mark.parametrize("column", ["xfail_pi4", "flags_arm46", "run_flags_tiles"])
def test_the_column_of_no_device_is_refused(suite, column):
    with pytest.raises(UsageError, match=r"did you mean .*devices\.toml lacks"):
        case(suite, "cpu", column)


@x86_only
def test_what_runs_a_device_follows_from_its_triple():
    text = '[riscv64]\nruntime_dir = "rv"\n[off]\ndevice = "arm64"\ncompile_only = true'
    runners = {x: build.runner for x, build in parse_devices(text, Path("/a/d.toml")).items()}
    assert runners == {
        **dict.fromkeys(["x86-64-v2", "x86-64-v3", "x86-64-v4", "o3"], "local"),
        **dict.fromkeys(["arm64", "arm64-sve", "riscv64"], "qemu"),
        **dict.fromkeys(["android-arm64", "off"], ""),
    }
    assert parse_devices("", Path())["riscv64"].runner == ""


@pytest.mark.parametrize(
    ("added", "line", "said"),
    [
        ('[a]\n\ntraget = "x"', 3, "did you mean target?); allowed: device, target"),
        ('[a]\ndevice = "arm46"', 2, "allowed: cpu, cuda"),
        ('[a]\ndevice = "b"\n[b]\ndevice = "a"', 4, "starts from itself"),
        ('[a]\ncompile_only = "yes"', 2, "true or false"),
        ('[a]\nflags = [\n"O3",\n]', 2, "'O3' is not allowed"),
        ('[a]\nrun_flags = "--device=x"', 2, "is not allowed"),
        ('[a]\nrunner = "http://board"', 2, "allowed: local, qemu, ssh://"),
        ('[a]\nrunner = "ssh://-oProxyCommand=x"', 2, "must be ssh://"),
        ('[a]\nrunner = "adb \'shell"', 2, "no closing quotation"),
        ('[a]\ntarget = "a76; ls"', 2, "a chip's name"),
        ("[a]\ntarget = a76", 2, "Invalid value"),
        ('[a]\ndevice = "cuda"\nfeatures = "+sve"', 3, "only a CPU"),
        ("[cpu]", 1, "this name is taken"),
        ('["a b"]', 1, "letters, digits"),
        ("[os]", 1, "other than os and reason"),
        ("[PI5]", 1, "those of pi5"),
        ("[pi5]", 1, "twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(added, line, said):
    with pytest.raises(UsageError) as refusal:
        parse_devices(FILE + added, Path("devices.toml"))
    assert str(refusal.value).startswith(f"devices.toml:{FILE.count(chr(10)) + line}: ")
    assert said in str(refusal.value)


def test_a_file_as_windows_saves_it_gives_the_same_devices(suite):
    usual = case(suite, "pi5").build
    (suite.root / "devices.toml").write_text(FILE.replace(" ", "\xa0"), "utf-8-sig", newline="\r\n")
    assert builds_of(from_words(["--device=pi5"])) == [usual]


def test_an_earlier_night_is_built_with_the_flags_that_the_device_had_then(suite):
    now = case(suite, "pi5-one-core")
    flags = (now.flags[0], "--iree-opt-level=O1")
    old = Reference(started="", commit="", toolchain=None, flags=flags, run_flags=())
    earlier = now.built_as(earlier_build(now, old))
    assert ({*earlier.flags}, earlier.run_flags) == ({*flags}, ())
    assert earlier.build.runner == now.build.runner


def test_a_command_to_paste_gives_the_same_case(suite):
    for words in ([], ["--extreme", "--device_target=pi5-one-core=cortex-a72", "--run_flags=--a"]):
        original = case(suite, "pi5-one-core", "", "", *words)
        settings = from_words(["--device=pi5-one-core", *words])
        command = shlex.split(command_for("check", original, settings))
        again = from_words(command[4:])
        assert (builds_of(again), again.extreme) == ([original.build], bool(words))


@pytest.mark.parametrize(
    "option", ["--enable_conv_transform", "--run_flags=--a", "--device_target=cpu=x86-64-v2"]
)
def test_marks_are_not_updated_under_other_flags(option):
    with pytest.raises(UsageError, match=r"a name in devices\.toml"):
        from_words(["--update_xfails", option])
    assert from_words(["--update_xfails", "--device_target=cuda=sm_86"]).update_xfails
