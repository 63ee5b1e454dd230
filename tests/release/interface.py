"""The public interface of whichever `shark` is importable, as plain data.

It reads only what users see: --help, signatures, and the messages that list what is allowed.
"""

import contextlib
import dataclasses
import inspect
import io
import re
import subprocess
import sys

import shark
import shark.cli


def _help(*words):
    shown = io.StringIO()
    with contextlib.redirect_stdout(shown), contextlib.suppress(SystemExit):
        shark.cli.main([*words, "--help"])
    return shown.getvalue()


def _options(text):
    """Every spelling in the left-hand column of a --help."""
    columns = re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE)
    return sorted({name for each in columns for name in re.findall(r"(?<!\S)--?[\w-]+", each)})


def commands():
    names = re.findall(r"^    (\w+)", _help(), re.MULTILINE)
    return {name: _options(_help(name)) for name in names if name != "test"}


def plugin_options():
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-pshark.plugin", "-h"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return _options(shown.partition("IREE model checks:")[2].partition("\n\n")[0])


def signatures():
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [[each.name, each.kind.name, repr(each.default)] for each in found]

    return {name: parameters(getattr(shark, name)) for name in ("check", "compile")}


def result_fields():
    return [field.name for field in dataclasses.fields(shark.CaseResult)]


def describe():
    return {
        "commands": commands(),
        "plugin": plugin_options(),
        "exports": sorted(shark.__all__),
        "signatures": signatures(),
        "result_fields": result_fields(),
    }
