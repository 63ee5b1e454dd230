"""`shark tune` starts from `fast`, and keeps within a row's limits."""

import itertools

import pytest

from shark.bench import fit, limits
from shark.bench.paired import Sample
from shark.catalog.read import read_rows
from shark.diagnose import tune
from shark.schema.result import NATIVE, Limit, Timing
from tests.programs import matmuls, rotation

CACHING = "--device_allocator=caching"


@pytest.fixture
def tuned(suite, monkeypatch):
    """Each candidate is twice as fast as the last, and the caching allocator takes 700 MB more."""

    def peak_bytes(module, *_):
        return 900_000_000 if CACHING in module.run_flags else 200_000_000

    def measure(module, row, *_):
        timing = Timing(NATIVE, peak_bytes=peak_bytes(module))
        verdicts = [limits.judge_memory(row.max_memory, timing)] if row.max_memory else []
        return fit.Fit((timing,), tuple(verdicts))

    pairs = itertools.repeat((Sample(2, 2), Sample(1, 1)))
    monkeypatch.setattr(tune.ModulePair, "samples", lambda *_, **__: pairs)
    monkeypatch.setattr(fit, "measure", measure)

    def run(moves, **cells):
        x = rotation(8)
        suite.entry("m", matmuls(8, 1), [x], [x @ x], cells=cells)
        monkeypatch.setattr(tune, "moves", lambda *_: moves)
        return suite.shark("tune", "m", "--write"), read_rows(suite.list)[0]

    return run


@pytest.mark.slow
def test_it_starts_from_fast_and_says_what_that_does_to_memory(tuned):
    ran, row = tuned([])
    assert "peak memory: 900 MB, from 200 MB (4.50x)" in ran.output, ran.output
    assert (row.device_flags["cpu"], row.run_flags.get("cpu", ())) == (("fast",), ())


@pytest.mark.slow
def test_faster_flags_that_are_over_a_limit_are_dropped(tuned):
    ran, row = tuned(["data-tiling"], max_memory="500M")
    assert "with fast: -50.0%, dropped: over max_memory=500M" in ran.output, ran.output
    assert row.device_flags["cpu"] == ("data-tiling",)


@pytest.mark.slow
def test_a_part_of_fast_is_given_up_to_get_within_a_limit(tuned):
    ran, row = tuned([CACHING], max_memory="500M", flags_cpu="fast")
    assert "kept: it is within max_memory" in ran.output, ran.output
    assert "fast" not in row.device_flags["cpu"] and "data-tiling" in row.device_flags["cpu"]


@pytest.mark.slow
def test_nothing_is_written_if_no_flags_keep_within_a_limit(tuned):
    ran, row = tuned([], max_memory="100M")
    assert ran.status == 1 and "over max_memory=100M" in ran.output, ran.output
    assert not row.device_flags.get("cpu")


@pytest.mark.parametrize(
    ("best", "new", "kept"),
    [("within", "within", True), ("within", "undecided", False), ("over", "over", True)],
)
def test_a_faster_candidate_leads_unless_it_loses_max_latency(best, new, kept):
    fits = (
        fit.Fit((), (Limit(column="max_latency", allowed="p99:2ms", verdict=x),))
        for x in (best, new)
    )
    assert tune.by_limits(*fits, is_faster=True)[0] == kept
