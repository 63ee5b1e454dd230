"""The manual, followed as a reader would: files are saved, commands run and links taken."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.boards import arm, arm_runtime  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def files_to_save(page):
    """A file's text is the first block after the words "Save this as `NAME`"."""
    pattern = r"Save\s+this\s+as\s+`(.+?)`.*?^```\w+\n(.*?)^```"
    return dict(re.findall(pattern, page, re.DOTALL | re.MULTILINE))


def commands(page):
    """Each command of the console blocks, with the lines that are shown under it."""
    for block in re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def stable_part(line):
    """A line up to its first measured figure, position or quotation, with single spaces."""
    return " ".join(re.split(r'\d+\.\d|[\["…]', line)[0].split())


def first_missing(shown, output):
    """The first line shown that starts no line of the output. They must come in order."""
    remaining = (" ".join(line.split()) for line in output.splitlines())
    for wanted in filter(None, map(stable_part, shown)):
        if not any(line.startswith(wanted) for line in remaining):
            return wanted
    return None


def follow(path, suite):
    home, page = suite.root / "home", path.read_text(encoding="utf-8")
    shutil.copytree(suite.cache, home / ".local/shark_tank")
    for name, text in files_to_save(page).items():
        Path(name).write_text(text, encoding="utf-8")
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "HOME": str(home), "PATH": tools}
    statuses = []
    for command, shown in commands(page):
        ran = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        report = f"$ {command}\n{ran.stdout}{ran.stderr}"
        assert ran.returncode == (1 if command.endswith("# exits with 1") else 0), report
        assert first_missing(shown, ran.stdout) is None, report
        statuses.append(ran.returncode)
    assert set(statuses) == {0, 1}


@pytest.mark.slow
@pytest.mark.usefixtures("arm")
def test_the_tutorial_does_what_it_shows(suite):
    follow(ROOT / "docs/tutorial.md", suite)


@pytest.mark.slow
def test_the_readme_does_what_it_shows(suite):
    """Its `make` commands are those of .ci/run."""
    for name in ("all_models.csv", "all_models.marks.json", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    shutil.copytree(ROOT / "tank", "tank", dirs_exist_ok=True)
    follow(ROOT / "README.md", suite)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)(.+?)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link}"


def test_every_link_leads_somewhere(tmp_path):
    assert [link for page in PAGES for link in broken_links(page)] == []
    (page := tmp_path / "a.md").write_text("# Is it `so`?\n[a](#is-it-so) [b](#gone) [c](b.md)")
    assert list(broken_links(page)) == ["a.md: #gone", "a.md: b.md"]


def test_the_reference_is_what_the_code_declares():
    updated = runpy.run_path(ROOT / "docs/make_reference.py")["updated"]
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert updated(page) == page, "run: python docs/make_reference.py"
    assert updated(page.replace("| `rtol` | relative", "| `rtol` | other")) == page


def test_another_verdict_is_noticed_and_other_figures_are_not():
    shown = ["…", "tiny  pass", "largest error 5.7e-06"]
    assert first_missing(shown, "tiny pass\na new hint\nlargest error 1.2e-05") is None
    assert first_missing(shown, "tiny FAIL\nlargest error 5.7e-06") == "tiny pass"
    assert first_missing(shown, "largest error 5.7e-06\ntiny pass") == "largest error"
