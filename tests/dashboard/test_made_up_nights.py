"""The page, on results that real nights would take long to give."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pytest

from shark.runs.nightly.close import judge_night
from shark.runs.record import read_run
from shark.schema.changes import Latency, RatioEstimate, Toolchain
from shark.schema.failure import Distance, Failure
from shark.schema.night import Night, Reference, TimedCase, Trial
from shark.schema.result import Accuracy
from shark.system.files import encode
from tests import stored_runs
from tests.programs import matmuls, rotation
from tests.stored_runs import result

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "<img src=x onerror=alert(1)></script>"


def build(suite, *nights, words=(), releases=False):
    """With `releases`, the first night has IREE 3.1.0, the second 3.2.0, and so on."""
    for day, results in enumerate(nights, 1):
        iree = f"3.{day if releases else 14}.0"
        versions = {"iree-compile": iree, "iree-base-compiler": iree}
        stored_runs.write(
            suite.root / f"runs/2026-01-{day:02}_abc", results, day, versions=versions
        )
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
    (folder / "verdict.json").write_bytes(encode(Night(2, (), None, {})))
    suite.shark("report", "run")
    expect(browse(suite.root / "shark_site").locator("#reasons")).to_contain_text(
        "is red: it failed"
    )


def test_three_times_slower_on_another_machine_is_undecided(suite, browse):
    page = browse(build(suite, [result("m", seconds=1)], [result("m", seconds=3, machine="other")]))
    expect(page.locator("#undecided li")).to_contain_text(
        re.compile(r"incomparable: \+200.0%, .* ms; another machine")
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
    suite.entry("real", matmuls(16, 1), [x], [x @ x])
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
    expect(page.locator("#steps")).to_contain_text("faster, -50.0%, from 2026-01-06_abc")
    page.locator("#steps a").first.click()
    expect(page.locator("#case h2")).to_contain_text(HOSTILE)
    expect(page.locator("#case svg .mark")).to_have_count(1)
    page = browse(site, "#case=real_torch_static_cpu")
    expect(page.locator("#case h2")).to_contain_text("real")
    expect(page.locator("#case .chart")).to_have_count(5)
    assert not page.locator("img").count()
    for name in ("metrics", "verification"):
        flat = json.loads((site / f"{name}.json").read_text())
        assert len(flat) > 3 and all(map(np.isscalar, flat.values()))


def open_case(page, model="m"):
    page.locator(f"#grid a[aria-label^={model}_]").click()
    expect(page.locator("#case h2")).to_contain_text(model)
    return page.locator("#case")


def failed(stage="compile", cause="error", said="no lowering"):
    outputs = {"0": Distance(1, None)} if stage == "compare" else {}
    failure = Failure(stage, "error", said, outputs) if cause in ("error", "crash") else None
    return result("m", "failed", stage=stage, cause=cause, failure=failure, message=said)


def test_a_step_is_shown_as_text_and_only_where_the_code_changed(suite, browse):
    def night(late):
        return [
            result("m", seconds=1 + late, module=f"sha{late}"),
            result("same", seconds=1 + late, module="sha"),
        ]

    page = browse(build(suite, *map(night, (0, 0, 0, 1, 1, 1))))
    expect(page.locator("#steps li")).to_have_text(
        [re.compile(r"^m_.*slower, \+100.0%, from .*-04_")]
    )
    case = open_case(page)
    expect(case).to_contain_text("slower, +100.0%, from 2026-01-04_abc")
    expect(case).not_to_contain_text("[object")


PASSED, FULL_DISK = result("m"), failed(cause="machine", said="the disk is full")


@pytest.mark.parametrize(
    ("nights", "before", "good", "bad", "bisects"),
    [
        ([PASSED, failed(), failed()], "Last good", 1, 2, True),
        ([PASSED, FULL_DISK, failed(), FULL_DISK, failed()], "Last good", 1, 3, True),
        ([PASSED, failed(), failed("compare")], "another failure (FAIL compile)", 2, 3, True),
        ([PASSED, failed(), failed(cause="crash")], "another failure (FAIL compile)", 2, 3, True),
        ([PASSED, failed(), failed(said="other")], "another failure (FAIL compile)", 2, 3, False),
    ],
)
def test_first_bad_is_the_first_night_of_this_failure_of_irees(
    suite, browse, nights, before, good, bad, bisects
):
    page = browse(build(suite, *([each] for each in nights), releases=True))
    history = open_case(page).locator("#history")
    expect(history).to_contain_text(f"{before}: 2026-01-0{good}_abc")
    expect(history).to_contain_text(f"First bad: 2026-01-0{bad}_abc")
    command = re.compile(f"shark bisect m .*--good=3.{good}.0 --bad=3.{bad}.0")
    expect(history.locator("pre")).to_have_text([command] if bisects else [])
    expect(history).not_to_contain_text("Flaky")


def test_a_failure_that_is_not_irees_has_no_first_bad_and_its_end_is_no_fix(suite, browse):
    site = build(suite, [PASSED], [FULL_DISK], [PASSED], releases=True)
    expect(browse(site).locator("#fixed li")).to_have_count(0)
    page = browse(site, "#night=2026-01-02_abc")
    expect(page.locator("#unchecked li")).to_have_count(1)
    expect(page.locator("#broke li")).to_have_count(0)
    expect(open_case(page)).not_to_contain_text(re.compile("First bad|bisect"))


def test_reduce_is_held_against_the_last_build_that_passed(suite, browse):
    page = browse(build(suite, [PASSED], [PASSED], [failed()], [failed("compare")], releases=True))
    reduce = open_case(page).locator("#again pre").last
    expect(reduce).to_contain_text(re.compile("shark reduce m .*--against=3.2.0"))


def test_a_slowdown_is_red_has_one_figure_and_is_timed_again(suite, browse):
    """Its stored timings are 46% apart, and the night's pairs say 34.8%."""
    nights = [[result("m", seconds=x, module=str(x)), result("fine")] for x in (1, 1, 1.46, 1.46)]
    build(suite, *nights, releases=True)
    case, runs = "m_torch_static_cpu", sorted((suite.root / "runs").iterdir())
    base = read_run(runs[1])
    old = Reference(base.run.started, base.run.commit, Toolchain("", "x", "y"), (), ())
    latency = Latency(case, "slower", 1, 1.46, RatioEstimate(1.348, (1.3, 1.4)), pairs=((1, 1.46),))
    for run in runs[2:]:
        night = judge_night(
            read_run(run), base, {case: TimedCase(old, Trial(old, latency))}, [], 0.05
        )
        (run / "verdict.json").write_bytes(encode(night))
    assert suite.shark("report", "runs").status == 0
    page = browse(suite.root / "shark_site")
    for place in ("#reasons", "#slowed", "#steps"):
        expect(page.locator(place)).to_contain_text("+34.8%")
    expect(page.locator("#grid a.failed")).to_have_text(["SLOWER"])
    for outcome, cells in {"passed": ["pass"], "red": ["SLOWER"]}.items():
        page.select_option("[name=outcome]", outcome)
        expect(page.locator("#grid a")).to_have_text(cells)
    dialog = open_case(page)
    expect(dialog.locator("#speed")).to_contain_text("+34.8% (+30.0% to +40.0%), 1000 ms → 1348 ms")
    again = re.compile("shark compare --paired=m .* -- 3.2.0 3.4.0")
    expect(dialog.locator("#again pre")).to_have_text([again])
    expect(page.locator("body")).not_to_contain_text(re.compile(r"1\.46×|46\.0%"))


def on_top(locator):
    """Whether a reader sees it: it is within the window, and nothing covers it."""
    return locator.evaluate(
        """node => {
          const { x, y, width, height } = node.getBoundingClientRect();
          return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )


def test_a_notice_is_seen_over_the_dialog_and_far_down_the_page(suite, browse):
    site = build(suite, [result(f"m{n}") for n in range(100)])
    page = browse(site, "#night=1999&case=m1_torch_static_cpu")
    expect(page.locator("#case")).to_be_visible()
    expect(notice := page.locator("#trouble")).to_contain_text("no night 1999")
    assert on_top(notice)
    shutil.rmtree(site / "cases")
    page.keyboard.press("Escape")
    page.locator("#grid a").last.click()
    expect(notice).to_contain_text("reload the page")
    assert page.evaluate("scrollY") > 1000 and on_top(notice)


def test_a_filtered_views_link_keeps_its_night(suite, browse):
    page = browse(site := build(suite, [failed()]))
    page.select_option("[name=outcome]", "red")
    expect(page).to_have_url(re.compile("outcome=red"))
    link = page.url.partition("#")[2]
    build(suite, [failed()], [PASSED])
    page.goto("about:blank")
    expect(browse(site, f"#{link}").locator("#grid a")).to_have_text(["FAIL compile"])


WIDE = Accuracy(
    **{"input_set": 0, "output": 0, "name": "last_hidden_state_of_the_encoder", "type": "f32"},
    **{"shape": (1, 128, 384), "passed": False, "bit_exact": False, "mismatches": 41234},
    **{"max_error": 0.123, "atol_needed": 0.1, "snr_db": 21.4, "cosine": 0.999123},
)


def test_search_finds_the_words_that_the_page_shows(suite, browse):
    def night(day):
        long = "x " * 600 + "needle"
        return [
            result("flips", "failed" if day % 2 else "passed"),
            result("slows", seconds=3 if day == 4 else 1, baseline=1),
            result("off", "failed", stage="compare", accuracy=(WIDE,), message=long),
            result(
                "noted", notes="quantised", source="hf:org/name", warnings=("goldens are weak",)
            ),
        ]

    page = browse(build(suite, *map(night, range(1, 5))))
    for model, searches in {
        "flips": ["flaky", "fixed"],
        "slows": ["slower", "+200.0%"],
        "off": ["wrong values", "needle"],
        "noted": ["quantised", "hf:org", "WEAK goldens"],
    }.items():
        for words in searches:
            page.fill("#search", "no such word")
            expect(page.locator("#grid a")).to_have_count(0)
            page.fill("#search", words)
            expect(page.locator("#grid tr:not(.head) th")).to_have_text([model])


def test_on_a_phone_close_stays_in_view_and_no_table_is_cut_off(suite, browse):
    page = browse(build(suite, [result("m", seconds=1, baseline=1, accuracy=(WIDE,) * 30)]))
    page.set_viewport_size({"width": 360, "height": 640})
    case = open_case(page)
    case.get_by_text("As a table").click()
    edges = case.locator("td").evaluate_all("all => all.map(x => x.getBoundingClientRect().right)")
    assert len(edges) > 200 and max(edges) <= 360
    case.evaluate("node => node.scrollTo(0, node.scrollHeight)")
    assert case.evaluate("node => node.scrollTop") > 640
    assert on_top(case.get_by_role("button", name="Close"))


def test_a_case_that_no_pair_could_time_shows_its_stored_times(suite, browse):
    build(suite, [result("m", seconds=1)], [result("m", seconds=3)])
    base, run = sorted((suite.root / "runs").iterdir())
    case, old = "m_torch_static_cpu", Reference("2026-01-01", "a", Toolchain("", "x", "y"), (), ())
    trial = Trial(old, Latency(case, "inconclusive", None, None, note="no pair fitted"))
    night = judge_night(read_run(run), read_run(base), {case: TimedCase(old, trial)}, [], 0.05)
    (run / "verdict.json").write_bytes(encode(night))
    suite.shark("report", "runs")
    undecided = browse(suite.root / "shark_site").locator("#undecided li")
    expect(undecided).to_contain_text(re.compile(r"\+200.0%.*stored timings.*no pair fitted"))
