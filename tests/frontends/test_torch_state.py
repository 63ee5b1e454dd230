"""torch models that keep something from one call to the next."""

import copy

import numpy as np
import pytest
import torch

import shark
from shark.errors import StageError
from shark.frontends.torch import state
from shark.frontends.torch.saved import SavedProgram
from tests.traced import Module, in_torch, prepared

X = "x:f32[1,4]"


def streams(self, x):
    self.hidden = self.cell(x, self.hidden)
    return self.hidden


def sums(self, x):
    return self.total.add_(x) * 2


def delays(self, x):
    """The first of them reaches an answer only two calls later."""
    answer, self.queue = x - self.queue[1], [x, self.queue[0]]
    return answer


def differs(self, x):
    answer, self.last = x - self.last, x
    return answer


def keeps_notes(self, x):
    self.calls, self.last = self.calls + 1, x
    self.mean.mul_(0.9).add_(x)
    if self.table is None:
        self.table = torch.arange(4.0)
    return x.relu_() * self.table


def counts(self, x):
    self.kept += 1
    return x * 2 if self.kept > 100 else x


def grows(self, x):
    self.kept = torch.cat([self.kept, x])
    return self.kept.sum(0)


def remembers_its_first(self, x):
    self.kept = x if self.kept is None else self.kept
    return x - self.kept


def stream():
    module = Module(streams, cell=torch.nn.GRUCell(4, 8))
    module.register_buffer("hidden", torch.zeros(1, 8))
    return module


@pytest.mark.parametrize(
    ("function", "attributes"),
    [
        (streams, {"cell": torch.nn.LSTMCell(4, 4), "hidden": None}),
        (sums, {"total": torch.nn.Parameter(torch.ones(1, 4))}),
        (delays, {"queue": [torch.zeros(1, 4), torch.zeros(1, 4)]}),
    ],
)
def test_the_export_keeps_each_kind_of_state(function, attributes, tmp_path):
    model = in_torch(function, X, **attributes)
    assert (
        model.stateful and "util.global.store" in model.export("static", tmp_path).mlir.read_text()
    )
    x = [np.ones((1, 4), "f4")]
    with model.keeping_state():
        first, *_, last = (model.run(x).popitem()[1] for _ in range(3))
        wide, own = model.run_wide(x).popitem()[1], model.run(x).popitem()[1]
    np.testing.assert_allclose(wide, own, atol=1e-6)
    assert not np.array_equal(first, last) and np.array_equal(first, model.run(x).popitem()[1])


def test_updates_that_no_answer_depends_on_are_not_state(tmp_path):
    model = in_torch(keeps_notes, X, calls=0, last=None, mean=torch.zeros(1, 4), table=None)
    assert not model.stateful and model.overwritten_inputs() == [0]
    assert "util.global.store" not in model.export("static", tmp_path).mlir.read_text()


@pytest.mark.parametrize(
    ("function", "kept", "cause"),
    [
        (counts, 0, "is not a tensor"),
        (grows, torch.zeros(0, 4), "changes its shape"),
        (remembers_its_first, None, "holds no tensor until the first call"),
    ],
)
def test_state_that_an_export_would_drop_is_refused(function, kept, cause):
    with pytest.raises(StageError, match=f"would drop an update of its state: self.kept {cause}"):
        in_torch(function, X, kept=kept)


def test_a_saved_program_that_updates_a_buffer_has_state(tmp_path):
    module = Module(sums, total=torch.nn.Buffer(torch.zeros(1, 4)))
    torch.export.save(torch.export.export(module, (torch.randn(1, 4),)), tmp_path / "m.pt2")
    model = prepared(SavedProgram(tmp_path / "m.pt2"))
    assert (
        model.stateful and "util.global.store" in model.export("static", tmp_path).mlir.read_text()
    )


@pytest.mark.parametrize("module", [stream(), Module(differs, last=torch.zeros(1, 4))])
def test_a_compiled_model_is_right_call_after_call(suite, module):
    own, frames = copy.deepcopy(module), torch.randn(50, 1, 4)
    compiled = shark.compile(module, frames[0], cache=suite.cache)
    for frame in frames:
        np.testing.assert_allclose(compiled(frame.numpy()), own(frame).detach(), atol=1e-5)


def test_consecutive_calls_pass_and_a_dropped_update_is_red(suite, monkeypatch):
    [result] = shark.check(stream(), torch.randn(1, 4), cache=suite.cache)
    assert result.checked.stateful
    monkeypatch.setattr(state, "_buffers_behind_outputs", lambda program: set())
    monkeypatch.setattr("shark.frontends.torch.model.TorchModel.stateful", _ALWAYS)
    with pytest.raises(shark.CheckFailed, match="failed at compare"):
        shark.check(stream(), torch.randn(1, 4), cache=suite.cache)


_ALWAYS = property(lambda model: True, lambda model, value: None)
