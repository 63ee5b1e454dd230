"""The page of what works, on a made-up hunt. tests/runs/test_nights.py has a real one."""

import dataclasses
import json
import re

import pytest

from shark.report.exports import hunt_lines
from shark.runs import attachments
from shark.runs.dashboard.works import ranked_causes
from shark.schema.failure import Distance, Failure
from shark.schema.hunt import Cause, Chain, Hunt, Operator, Search, Step, Verdicts
from shark.system.files import encode
from tests import stored_runs
from tests.stored_runs import result

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "<img src=x onerror=alert(1)></script>"
NO_PAD = Failure("compile", "error", "no lowering for pad")
WRONG = Failure("compare", "error", "wrong values", {"0": Distance(1, None)})
CRASH = Failure("compile", "signal", "SIGSEGV")


def write_hunt(folder):
    chain = Chain(framework="onnx", steps=(Step(operator="Pad", call="", operands=()),))
    usual = {"chain": chain, "operations": (), "devices": ("cpu",), "compiler": "3.14.0"}
    found = [
        ("pad", "missing lowering", NO_PAD, "open", "reports/pad"),
        ("segv", "crash", CRASH, "open", "../outside"),
        (HOSTILE, "wrong answer", WRONG, "open", ""),
        ("doubt", "hang", CRASH, "unconfirmed", ""),
        ("gone", "crash", CRASH, "mended", ""),
    ]
    causes = {
        name: Cause(name=name, summary=name, kind=kind, failure=x, state=state, report=at, **usual)
        for name, kind, x, state, at in found
    }
    operators = {
        "Abs": Operator(verdicts={"cpu": Verdicts(3), "vulkan": Verdicts(3, failed={"doubt": 1})}),
        "Neg": Operator(verdicts={"cuda": Verdicts(compiled=2)}),
        "Pad": Operator(verdicts={"cpu": Verdicts(2, failed={"pad": 4, HOSTILE: 1})}),
        "Scan": Operator(no_verdict={"not imported": 1}),
    }
    for report in (folder / "reports/pad", folder / "../outside"):
        report.mkdir(parents=True)
        (report / "README.md").write_text("the report")
        (report / "repro.sh").touch()
    hunt = Hunt(1, Search(new=[HOSTILE], mended=["gone"]), causes, {"onnx": operators})
    (folder / "hunt.json").write_bytes(encode(hunt))
    return folder


def architecture(name, failure=None, reason="", **facts):
    found = result(name, source=f"config:{name}")
    if failure:
        facts = {"stage": failure.stage, "cause": "error", "message": failure.diagnostic} | facts
        facts |= {"outcome": "xfailed", "failure": failure, "reached": None}
    return dataclasses.replace(found, xfail_reason=reason, **facts)


ARCHITECTURES = [
    architecture("bert"),
    *(architecture(name, NO_PAD) for name in ("rwkv", "t5", "vit")),
    *(architecture(name, WRONG, "a bad norm") for name in ("swin", "beit")),
    architecture("mamba", CRASH),
    architecture("stranger", Failure("import", "error", "no export")),
]


def test_causes_are_ranked_by_the_models_that_they_block(suite, browse):
    night = stored_runs.write(suite.root / "runs/2026-01-01_abc", [result("m")])
    attachments.attach_hunt(write_hunt(suite.root / "hunt"), night)
    attachments.attach_architectures(stored_runs.write(suite.root / "a", ARCHITECTURES), night)
    later = stored_runs.write(suite.root / "runs/2026-01-02_abc", [result("m")], 2)
    (later / attachments.HUNT).write_text("damaged")
    assert suite.shark("report", "runs").status == 0
    page = browse(suite.root / "shark_site")
    page.get_by_text("What works").click()
    expect(page.locator("#facts")).to_contain_text("on 2026-01-01_abc")
    # Wrong values and a bare signal do not tell a cause, so the hunt's are apart from the models'.
    expect(page.locator("#causes summary")).to_have_text(
        [
            "3 models, 4 programsmissing loweringPad: pad",
            "2 modelswrong answera bad norm",
            "1 modelerror at compilemamba: SIGSEGV",
            f"1 programwrong answernewPad: {HOSTILE}",
            "crashPad: segv",
            "crashmendedPad: gone",
        ]
    )
    expect(page.locator("#architectures")).to_contain_text("1 pass, 6 fail, 1 have no verdict")
    expect(page.locator("#operators .passed")).to_have_text(["3 of 3 pass"])
    expect(page.locator("#operators .skipped")).to_have_text(["3 pass, 1 undecided", "2 compiled"])

    page.locator("#operators").get_by_role("link", name="Pad: pad").click()
    expect(page.locator("#architectures td:first-child")).to_have_text(["rwkv", "t5", "vit"])
    report = page.get_by_text("The bug report").get_attribute("href")
    assert (suite.root / "shark_site" / report).read_text() == "the report"
    page.fill("#search", "sca")
    expect(page.locator("#operators tr:not(.head)")).to_have_text([re.compile("Scan.*imported")])


def test_an_error_that_names_only_a_constant_ties_no_model_to_a_hunts_cause(tmp_path):
    hunt = attachments.read_hunt(write_hunt(tmp_path / "hunt"))
    for operation, blocked in [("torch.aten.pad", ["t5 (torch)"]), ("torch.constant.int", [])]:
        failure = Failure("compile", "error", f"failed to legalize operation '{operation}'")
        hunt.causes["pad"] = dataclasses.replace(hunt.causes["pad"], failure=failure)
        causes = ranked_causes(hunt, [architecture("t5", failure)])
        assert [cause.models for cause in causes if cause.key == "pad"] == [blocked]


def test_the_summary_names_what_is_new_and_what_is_mended(tmp_path):
    lines = hunt_lines(attachments.read_hunt(write_hunt(tmp_path / "hunt")))
    assert lines[1:] == [f"new: {HOSTILE}, wrong answer: {HOSTILE}", "mended: gone, crash: gone"]


def test_a_hunt_is_shown_without_any_run(suite):
    assert suite.shark("report").status == 2
    assert "not a hunt's folder" in suite.shark("report", "--hunt=tank").output
    ran = suite.shark("report", "--hunt", write_hunt(suite.root / "hunt"))
    assert (ran.status, ran.output) == (0, "shark_site/works.html\n")
    script = (suite.root / "shark_site/works/data.js").read_text()
    data = json.loads(json.loads(script[script.index("parse(") + 6 : -4]))
    assert [cause["key"] for cause in data["causes"] if cause["links"]] == ["pad"]

    run = stored_runs.write(suite.root / "run", [result("m")])
    assert suite.shark("report", run).status == 0
    assert not (suite.root / "shark_site/works.html").exists()
