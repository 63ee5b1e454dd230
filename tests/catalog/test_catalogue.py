"""This repository's own list, and the install that runs it."""

import tomllib

import pytest
from packaging.requirements import Requirement

from benchmarks import CATALOGUE
from shark.catalog.read import read_rows
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.source import parse_source

ROWS = read_rows(CATALOGUE)
PROJECT = tomllib.loads((CATALOGUE.parent / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def tagged(tag):
    return [row for row in ROWS if tag in row.tags]


def test_the_set_for_pull_requests_has_every_framework_and_nothing_large():
    assert {row.framework for row in tagged("pr")} == set(FRAMEWORKS)
    assert all("night" in row.tags and "large" not in row.tags for row in tagged("pr"))


@pytest.mark.parametrize("family", ["text", "decoder", "vision", "speech", "generate", "int8"])
def test_each_family_keeps_a_row_on_irees_defaults(family):
    tuned = [row.export or row.flags or any(row.device_flags.values()) for row in tagged(family)]
    assert not all(tuned)


def test_each_marked_row_gives_its_reason():
    marked = [row for row in ROWS if any(row.xfails.values())]
    assert marked and [row.name for row in marked if not row.xfail_reason] == []


def test_each_row_on_the_hub_pins_its_commit():
    on_hub = [x for x in (parse_source(row.source) for row in ROWS) if x.hub_repo]
    assert on_hub and [source.name for source in on_hub if len(source.revision) != 40] == []


@pytest.mark.parametrize(
    ("system", "python", "asked"),
    [("linux", "3.13", True), ("linux", "3.14", False), ("darwin", "3.11", False)],
)
def test_the_tosa_converter_is_asked_for_only_where_it_has_wheels(system, python, asked):
    [converter] = [x for x in EXTRAS["tflite"] if x.startswith("tosa")]
    machine = {"sys_platform": system, "python_version": python}
    assert Requirement(converter).marker.evaluate(machine) == asked


@pytest.mark.parametrize("extra", ["gcs", "s3"])
def test_pip_cannot_fall_back_to_an_ancient_client_for_buckets(extra):
    [client] = map(Requirement, EXTRAS[extra])
    assert "0.4.2" not in client.specifier
