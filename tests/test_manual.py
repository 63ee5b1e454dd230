"""docs/tutorial.md, followed as a reader would: its files are saved and its commands are run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def files_to_save():
    """A file's text is the first block after the words "Save this as `NAME`"."""
    pattern = r"Save\s+this\s+as\s+`(.+?)`.*?^```\w+\n(.*?)^```"
    return dict(re.findall(pattern, TUTORIAL, re.DOTALL | re.MULTILINE))


def commands():
    """Each command of the console blocks, with the lines that are shown under it."""
    for block in re.findall(r"^```console\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE):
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


def test_the_tutorial_does_what_it_shows(tmp_path, new_cache):
    home, folder = tmp_path / "home", tmp_path / "work"
    shutil.copytree(new_cache, home / ".local/shark_tank")
    folder.mkdir()
    for name, text in files_to_save().items():
        (folder / name).write_text(text, encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "HOME": str(home), "PATH": path}
    statuses = []
    for command, shown in commands():
        ran = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        report = f"$ {command}\n{ran.stdout}{ran.stderr}"
        assert ran.returncode == (1 if command.endswith("# exits with 1") else 0), report
        assert first_missing(shown, ran.stdout) is None, report
        statuses.append(ran.returncode)
    assert set(statuses) == {0, 1}


def test_another_verdict_is_noticed_and_other_figures_are_not():
    shown = ["…", "tiny  pass", "largest error 5.7e-06"]
    assert first_missing(shown, "tiny pass\na new hint\nlargest error 1.2e-05") is None
    assert first_missing(shown, "tiny FAIL\nlargest error 5.7e-06") == "tiny pass"
    assert first_missing(shown, "largest error 5.7e-06\ntiny pass") == "largest error"
