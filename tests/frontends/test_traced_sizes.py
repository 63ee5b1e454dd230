"""The sizes that a torch or JAX export is right for, and the refusal of all others."""

import numpy as np
import pytest
import torch

import shark
from shark.errors import StageError, UsageError
from shark.frontends.proven import why_outside
from shark.frontends.torch.model import TorchModel
from shark.frontends.torch.saved import SavedProgram
from shark.schema.entry import Signature
from tests.traced import Module, in_jax, in_torch, prepared

both = pytest.mark.parametrize("make", [in_torch, in_jax])


def long_or_short(x):
    return x * 2 if x.shape[0] > 10000 else x + 1


def even_or_odd(x):
    return x * 2 if x.shape[0] % 2 == 0 else x + 1


def one_or_more(x):
    return x * 2 if x.shape[0] == 1 else x + 1


@both
@pytest.mark.parametrize(
    ("function", "sizes", "ends"),
    [
        (lambda x: x + 1, "4/8", (1, None)),
        (lambda x: x + 1, "4/3..9", (3, 9)),
        (long_or_short, "4000/8000", (1, 10000)),
        (long_or_short, "12000/16000", (10001, None)),
        (one_or_more, "4/8", (2, None)),
    ],
)
def test_the_range_is_the_widest_that_goes_one_way(make, function, sizes, ends):
    assert make(function, f"x:f32[n] n={sizes}").dynamic_ranges() == {"n": ends}


@both
def test_a_test_of_parity_is_kept(make):
    model = make(even_or_odd, "x:f32[n] n=3/5")
    assert [n for n in range(2, 9) if model.accepts_sizes({"n": n})] == [3, 5, 7]


@both
@pytest.mark.parametrize(
    ("function", "sizes", "cause"),
    [
        (long_or_short, "4000/16000", "10000"),
        (even_or_odd, "4/7", r"test_traced_sizes.py:\d+ branches on a size"),
        (one_or_more, "1/4", "where a size is 1"),
    ],
)
def test_sizes_that_go_different_ways_are_refused(make, function, sizes, cause, tmp_path):
    with pytest.raises(StageError, match=f"one dynamic program cannot take.*{cause}"):
        make(function, f"x:f32[n] n={sizes}").export("dynamic", tmp_path)


def test_a_size_of_one_is_out_where_it_changes_a_rank_inside():
    model = in_torch(lambda x: x.squeeze(0).sum(), "x:f32[n,m] n=4/8 m=3/5")
    assert model.dynamic_ranges() == {"n": (2, None), "m": (1, None)}


def test_strided_convolutions_export_over_a_wide_range_and_a_saved_range_is_kept(tmp_path):
    layers = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 10, 5), torch.nn.Conv1d(2, 2, 3, 2))
    model = prepared(TorchModel(layers), "input:f32[1,1,n] n=16000/1000/160000")
    low, high = model.dynamic_ranges()["n"]
    assert low < 100 and high is None and model.dynamic_program()
    length = ({2: torch.export.Dim.DYNAMIC(min=1000, max=160000)},)
    program = torch.export.export(layers, (torch.randn(1, 1, 16000),), dynamic_shapes=length)
    torch.export.save(program, tmp_path / "m.pt2")
    assert list(SavedProgram(tmp_path / "m.pt2").spec.ranges.values()) == [(1000, 160000)]


@pytest.mark.parametrize(
    ("shapes", "problem"),
    [
        ([(4, 3), (4, 5)], ""),
        ([(4, 2), (4, 5)], "input 0 must be [n,3]"),
        ([(4, 3), (6, 5)], "n is both 4 and 6"),
        ([(10, 3), (10, 11)], "n is 10, and the program is right only for 2..8"),
        ([(4, 3), (4, 6)], "the size 6 must be n + 1"),
        ([(3, 3), (3, 4)], "the program is right only where n % 2 == 0"),
    ],
)
def test_a_signature_says_why_it_refuses_shapes(shapes, problem):
    signature = Signature(
        dims=(("n", 3), ("n", "m")),
        ranges={"n": (2, 8)},
        formulas={"m": "n + 1"},
        conditions=("n % 2 == 0",),
    )
    assert why_outside(signature, shapes) == problem
    assert not why_outside(Signature(), shapes)  # as an earlier release's entry has it


def test_a_compiled_model_refuses_the_sizes_of_another_branch(suite):
    inputs = "x:f32[n] n=4000/8000"
    compiled = shark.compile(Module(long_or_short), inputs=inputs, dynamic=True, cache=suite.cache)
    for size in (1, 10000):
        np.testing.assert_array_equal(compiled(np.ones(size, "f4")), np.full(size, 2))
    with pytest.raises(UsageError, match=r"n is 160000, .* only for 1\.\.10000"):
        compiled(np.ones(160000, "f4"))


def test_compile_refuses_a_device_that_this_process_cannot_load(suite):
    with pytest.raises(UsageError, match="cannot load a module for riscv64"):
        shark.compile(Module(abs), torch.ones(2), device="riscv64", cache=suite.cache)
