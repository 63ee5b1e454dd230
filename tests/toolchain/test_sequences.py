"""A program's sets on one loaded module: what each call gave, and which call failed."""

import dataclasses
import re

import numpy as np
import pytest

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import Entry, InputSet, Manifest, Program, Signature
from shark.system.journal import Journal
from shark.toolchain import compiler, devices, driver, flags, runner, runtime
from shark.toolchain.module import Argument, Call, Module
from shark.toolchain.runtime import Start
from shark.toolchain.sequences import run_all
from shark.toolchain.tools import Tools

# `forward` doubles its input. By the input's length it fails (3), hangs (5), or makes the next
# call fail (7). `count` returns a buffer that the module keeps, and that its next call writes to.
MLIR = """
util.global private mutable @spoilt = false
util.global private mutable @kept : !hal.buffer_view
func.func @forward(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %three = arith.cmpi eq, %n, %c3 : index
  %five = arith.cmpi eq, %n, %c5 : index
  %seven = arith.cmpi eq, %n, %c7 : index
  %spoilt = util.global.load @spoilt : i1
  util.global.store %seven, @spoilt : i1
  %fails = arith.ori %three, %spoilt : i1
  %status = arith.extui %fails : i1 to i32
  util.status.check_ok %status, "planted"
  scf.while : () -> () {
    %again = util.optimization_barrier %five : i1
    scf.condition(%again)
  } do {
    scf.yield
  }
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @overwrite(%a: tensor<?xf32>, %b: !hal.buffer_view) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %y = arith.addf %a, %a : tensor<?xf32>
  %z = hal.tensor.alias %y : tensor<?xf32>{%n} to %b : !hal.buffer_view
  return %z : tensor<?xf32>
}
util.initializer {
  %zeros = util.unfoldable_constant dense<0.0> : tensor<2xf32>
  %ones = math.exp %zeros : tensor<2xf32>
  %view = hal.tensor.export %ones : tensor<2xf32> -> !hal.buffer_view
  util.global.store %view, @kept : !hal.buffer_view
  util.return
}
func.func @count(%x: tensor<2xf32>, %unused: tensor<2xf32>) -> tensor<2xf32> {
  %kept = util.global.load @kept : !hal.buffer_view
  %y = arith.addf %x, %x : tensor<2xf32>
  %z = hal.tensor.alias %y : tensor<2xf32> to %kept : !hal.buffer_view
  return %z : tensor<2xf32>
}"""


def compiled(folder, *options):
    (folder / "m.mlir").write_text(MLIR)
    program, device = Program("m.mlir", "forward", "auto", None, ()), devices.unprobed("cpu")
    options = [*flags.compile_flags(program, "auto", device, ()), *options]
    compiler.compile_file(Tools(), folder / "m.mlir", options, folder / "m.vmfb", Journal())
    manifest = Manifest(format=3, model="m", framework="torch", programs={})
    entry = Entry(folder, manifest)
    return Module(Tools(), entry, program, device, (), (), folder / "m.vmfb")


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("module"))


def ran(module, sizes, function="forward", stateful=False, journal=None, outputs=1):
    """Set n holds n + 1 in every place. Any function but `forward` takes zeros too."""
    folder, sets = module.entry.path, []
    for n, size in enumerate(sizes):
        x = tensors.save(folder, f"x{n}.bin", "x", np.full(size, n + 1, np.float32))
        zeros = tensors.save(folder, f"z{n}.bin", "z", np.zeros(size, np.float32))
        inputs = (x,) if function == "forward" else (x, zeros)
        sets.append(InputSet(inputs, (x,) * outputs, continues=True))
    signatures = {function: Signature(stateful=stateful)}
    program = dataclasses.replace(
        module.program, function=function, sets=tuple(sets), signatures=signatures
    )
    result = run_all(dataclasses.replace(module, program=program), folder, journal or Journal())
    for n, answer in result.answers.items():
        assert [list(each) for each in answer.outputs] == [[2 * (n + 1)] * sizes[n]]
    return result


def test_many_sets_of_many_sizes_take_one_short_command(module):
    journal = Journal()
    result = ran(module, [0, *range(8, 207)], journal=journal)
    assert (len(result.answers), result.failures) == (200, {})
    assert not any(answer.overwritten for answer in result.answers.values())
    assert len(journal.commands) == 1 and len(journal.commands[0]) < 2000


@pytest.mark.parametrize("sizes", [[4], [4, 2]])
def test_an_input_that_a_call_changes_is_named(module, sizes):
    answers = ran(module, sizes, "overwrite").answers.values()
    assert [answer.overwritten for answer in answers] == [(1,)] * len(sizes)


def test_each_timed_call_gets_the_inputs_as_they_were(module):
    inputs = (Argument("4xf32", 1), Argument("4xf32", 0))
    for overwrites, left in (((1,), 0), ((), 2)):
        written = driver.write_for_timing(
            module.path, Call("overwrite", inputs, ("f32",), (), overwrites)
        )
        # Its own last result is that input, so that the test can see it.
        *helpers, own = written.sources
        text = re.sub(r"vm.return %\w+", "vm.return %input1", own.text)
        shown = dataclasses.replace(written, sources=(*helpers, own._replace(text=text)))
        start = Start(call=written.call, drivers=driver.build(shown, module.binary))
        assert f"4xf32={left} {left}" in runtime.run(module.binary, start, Journal()).stdout
    call = Call("overwrite", inputs, ("f32",), overwrites=(1,))
    assert len(runner.time(module.binary, call, 3, journal := Journal())) == 3
    assert "--function=run" in journal.commands[-1]


def test_an_output_is_read_before_the_next_call_can_change_it(module, monkeypatch):
    assert len(ran(module, [2, 2, 2], "count").answers) == 3
    monkeypatch.setattr(driver._Body, "copy", lambda _, view: view)
    with pytest.raises(AssertionError):
        ran(module, [2, 2, 2], "count")


@pytest.mark.parametrize("failing", [[2], [1, 4], [*range(1, 20, 2)]])
def test_a_call_that_fails_hides_no_other(module, failing):
    journal = Journal()
    result = ran(module, [3 if n in failing else 4 for n in range(20)], journal=journal)
    assert list(result.failures) == failing and len(result.answers) == 20 - len(failing)
    assert all("planted" in str(x) and "alone" not in str(x) for x in result.failures.values())
    assert f"x{failing[0]}.bin" in journal.commands[-1]


def test_a_failure_that_needs_earlier_calls_says_so(module):
    result = ran(module, [4, 7, 4, 4])
    assert (list(result.answers), list(result.failures)) == ([0, 1, 3], [2])
    assert "fails after the 2 calls before it" in str(result.failures[2])


def test_with_state_the_calls_after_a_failure_are_not_reached(module):
    result = ran(module, [4, 4, 3, 4], stateful=True)
    assert (list(result.answers), list(result.failures)) == ([0, 1], [2])


def test_the_first_sets_failure_is_raised(module):
    with pytest.raises(StageError, match="planted"):
        ran(module, [3, 4])


@pytest.mark.slow
def test_a_call_that_hangs_hides_no_other(module):
    result = ran(module, [4, 5, 4], journal=Journal(timeout=2))
    assert (list(result.answers), result.failures[1].cause) == ([0, 2], "timeout")


def test_a_function_with_fewer_outputs_than_goldens_gives_those_that_it_has(module):
    assert len(ran(module, [4, 2], outputs=2).answers) == 2


@pytest.mark.slow
def test_a_function_that_takes_fences_is_waited_for(tmp_path):
    module = compiled(tmp_path, "--iree-execution-model=async-external")
    assert len(ran(module, [4, 2, 1000]).answers) == 3
