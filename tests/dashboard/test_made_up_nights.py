"""The page, on results that real nights would take long to give."""

import dataclasses
import json

import numpy as np
import pytest

from shark.schema.night import Night
from shark.system.files import encode
from tests import stored_runs
from tests.programs import matmuls, rotation
from tests.stored_runs import result

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "<img src=x onerror=alert(1)></script>"


def build(suite, *nights, words=()):
    for day, results in enumerate(nights, 1):
        stored_runs.write(suite.root / f"runs/2026-01-{day:02}_abc", results, day)
    assert suite.shark("report", "runs", *words, "-o", "my site").status == 0
    return suite.root / "my site"


def test_an_open_page_keeps_its_cases_when_the_site_is_rebuilt(suite, browse):
    rows = [result("b"), result("c")]
    page = browse(build(suite, rows))
    build(suite, [result("a"), *rows], [result("a"), *rows])
    page.locator("#grid a").first.click()
    expect(page.locator("#case h2")).to_contain_text("b (torch")


def test_the_page_is_no_greener_than_the_lines(suite, browse):
    folder = stored_runs.write(suite.root / "run", [result("a", "failed")], green=True)
    (folder / "verdict.json").write_bytes(encode(Night(1, (), None, {})))
    suite.shark("report", "run")
    expect(browse(suite.root / "shark_site").locator("#reasons")).to_contain_text(
        "is red: it failed"
    )


def test_three_times_slower_on_another_machine_is_undecided(suite, browse):
    page = browse(build(suite, [result("m", seconds=1)], [result("m", seconds=3, machine="other")]))
    expect(page.locator("#undecided li")).to_contain_text(
        "3.00× slower; incomparable; another machine"
    )


def test_many_timed_cases_are_all_within_reach_in_steady_colours(suite, browse):
    rows = [result(f"m{n}", seconds=0.01, baseline=0.02 if n else None) for n in range(205)]
    own = dataclasses.replace(rows[0].timings[0], median=0.02, first_token=1)
    page = browse(build(suite, [dataclasses.replace(rows[0], timings=(own,)), *rows[1:]]))
    expect(page.locator("#latency")).to_contain_text("The first 40 of 205")
    expect(page.locator("#latency .row", has_text="m0_torch").first).to_contain_text(
        "50 tokens/sec"
    )
    page.get_by_text("Show all").click()
    expect(page.locator("#latency .row a")).to_have_count(205)
    expect(page.locator("#count")).to_contain_text("The first 200 of 205")
    page.get_by_text("Show every model").click()
    expect(page.locator("#grid a")).to_have_count(205)
    colours = set()
    for words in ("m0_", "m44_"):
        page.fill("#search", words)
        expect(page.locator("#latency .row a")).to_contain_text([words])
        colours.add(page.locator("#latency [title^=shark_iree_c]").first.get_attribute("style"))
    assert len(colours) == 1


def test_text_stays_text_and_every_chart_is_drawn(suite, browse):
    x = rotation(16)
    suite.plain("real", matmuls(16, 1), [x], [x @ x])
    real = suite.case("real", "--benchmark", "--num_iterations=1", "--dispatch_benchmarks=All")
    assert suite.shark("analyze", "real").status == 0
    message = "a.mlir:{0}: error: no lowering for 3x{0} " + HOSTILE
    one_bug = [result(f"net{n}", "xfailed", message=message.format(n)) for n in range(12)]

    def night(day):
        stepped = result(HOSTILE, seconds=0.02 / (1 + (day > 5)), baseline=0.01, notes=HOSTILE)
        return [real, stepped, *one_bug]

    site = build(suite, *map(night, range(1, 11)), words=["--analysis=shark_analysis"])
    page = browse(site)
    expect(page.locator("#causes summary")).to_have_text(
        [f"12 models, compileno lowering for 3x0 {HOSTILE}"]
    )
    expect(page.locator("#steps")).to_contain_text("2.00× faster from 2026-01-06_abc")
    page.locator("#steps a").first.click()
    expect(page.locator("#case h2")).to_contain_text(HOSTILE)
    expect(page.locator("#case svg .mark")).to_have_count(1)
    page = browse(site, "#real_torch_static_cpu")  # as the first release wrote its links
    expect(page.locator("#case h2")).to_contain_text("real")
    expect(page.locator("#case .chart")).to_have_count(5)
    assert not page.locator("img").count()
    for name in ("metrics", "verification"):
        flat = json.loads((site / f"{name}.json").read_text())
        assert len(flat) > 3 and all(map(np.isscalar, flat.values()))
