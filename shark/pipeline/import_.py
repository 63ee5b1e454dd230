"""The import stage: from a row's source to an entry, and from an entry to a case's program."""

import dataclasses
import os

import numpy as np

from shark.errors import Skip, StageError, at_stage
from shark.frontends import preloads, requirements
from shark.frontends.protocol import call_worker
from shark.frontends.requirements import locate
from shark.pipeline.context import Context
from shark.schema import tensors
from shark.schema.entry import Entry, Manifest, Program
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.store import manifests
from shark.system.log import log
from shark.verify import goldens
from shark.verify.compare import Expected
from shark.verify.goldens import idle_outputs, weaknesses


def import_entry(row: Row, context: Context) -> Entry:
    """Have the framework export the model and run it. The caller is filling the row's slot."""
    cache, journal = context.cache, context.journal
    with at_stage("import"):
        requirements.require(row)
    with cache.scratch() as scratch:
        with journal.stage("fetch"):
            revision = context.memory.hub_revisions.get(row.folder, "")
            request = locate(row, scratch, journal, revision, context.settings.extreme)
        with journal.stage("import"):
            log.info(f"{journal.label}: importing {row.source}")
            builders = FRAMEWORKS[row.framework].builders
            task = builders.get(
                parse_source(row.source, row.home).task, "shark.frontends.build:build"
            )
            manifest = call_worker(
                task, Manifest, scratch, journal, request, scratch, preload=preloads.of(row)
            )
            recipe = dataclasses.replace(manifest.recipe, exporter=requirements.exporter(row))
            manifest = dataclasses.replace(manifest, recipe=recipe)
            slot = cache.built_slot(row.folder)
            return manifests.seal(cache, scratch, manifest, slot, context.held)


def program_of(entry: Entry, shape: str) -> Program:
    """A shape whose export failed fails here, and one that the model does not have is skipped."""
    with at_stage("import"):
        if program := entry.manifest.programs.get(shape):
            return program
        absence = entry.manifest.absent.get(shape)
        if absence and absence.failed:
            raise StageError(absence.reason)
        raise Skip(f"no {shape} case: {absence.reason if absence else 'no such program'}")


def validate_goldens(entry: Entry, shape: str, row: Row, extreme: bool = False) -> Program:
    """The program, once it is shown that a wrong module would fail against its goldens.

    This is done on every run, since a row's tolerance can change while its entry stays.
    """
    program = program_of(entry, shape)
    if extreme and "winograd" in program.export:
        log.warning(f"{row.name}: --extreme is left out, since winograd spreads NaN and inf")
        extreme = False
    if not extreme:
        ordinary = tuple(each for each in program.sets if each.ring != "extreme")
        program = dataclasses.replace(program, sets=ordinary)
    elif "extreme" not in entry.manifest.rings:
        log.warning(f"{row.name}: --extreme adds nothing, since its entry has no such inputs")
    for warning in entry.manifest.warnings:
        log.warning(f"{row.name}: {warning}")
    with at_stage("import"):
        _name_unused_data(entry.manifest, row)
        for sets in program.functions.values():
            typical = [each for each in sets if each.ring == "typical" and each.goldens]
            expected = [goldens.load(entry, program, each, row) for each in typical]
            is_sound = expected and _is_able_to_fail(expected, entry.manifest, row)
            if is_sound and idle_outputs(expected):
                _name_idle_outputs([goldens.load(entry, program, x, row) for x in sets], row)
    for function, sets in program.functions.items():
        if positions := sorted({position for each in sets for position in each.unchecked}):
            outputs = ", ".join(f"output {position}" for position in positions)
            log.warning(f"{row.name}: unchecked, for want of goldens: {outputs} of {function}")
    for signature in program.signatures.values():
        if signature.untaken:
            names = ", ".join(signature.untaken)
            log.warning(
                f"{row.name}: unchecked in the {shape} case, since no input takes it: {names}"
            )
    return program


def _name_unused_data(manifest: Manifest, row: Row) -> None:
    if not (row.data and (folder := row.home / row.data).is_dir()):
        return
    from shark.frontends.data import files_in
    from shark.frontends.data.arrays import printable  # slow to import, and most rows do without

    used = {os.path.normpath(row.home / name) for name in manifest.recipe.depends}
    unused = [x.relative_to(folder) for x in files_in(folder) if os.path.normpath(x) not in used]
    if unused:
        names = ", ".join(map(printable, unused))
        log.warning(f"{row.name}: these files in {row.data} are not data that it takes: {names}")


def _nan_outputs(sets: list[list[Expected]]) -> list[str]:
    """Those with no number in any set. NaN matches NaN, so they would pass unchecked."""
    outputs = [each for outputs in sets for each in outputs if each.golden.size]
    with_numbers = {
        each.position
        for each in outputs
        if not all(np.isnan(block).all() for (block,) in tensors.blocks(each.golden))
    }
    return [each.name for each in outputs if each.position not in with_numbers]


def _is_able_to_fail(sets: list[list[Expected]], manifest: Manifest, row: Row) -> bool:
    """Raises if it is not, unless the goldens are the user's."""
    if manifest.goldens_by != "user" and (names := _nan_outputs(sets)):
        raise StageError(
            f'the entry is refused, since {row.framework} itself gives only NaN for "{names[0]}"',
            "setup",
            advice=["look for NaN in the model's weights and inputs"],
        )
    # A user's sets may be alike, and so may the steps of a decoder that repeats a token.
    given = manifest.recipe.data or any(each.carried for each in manifest.programs.values())
    weakness = next(weaknesses(sets, each_set=not given), None)
    if weakness and manifest.goldens_by != "user":
        advice = "lower atol, or give the model weights and inputs that move its outputs"
        if row.atol == "auto":
            advice = "rounding is too coarse at this type: use a wider one, or other inputs"
        raise StageError(
            f"the entry is refused, since a wrong answer would pass at {row.rule}: {weakness}",
            "setup",
            advice=[advice],
        )
    if weakness:
        log.warning(f"{row.name}: weak goldens at {row.rule}: {weakness}")
    return not weakness


def _name_idle_outputs(sets: list[list[Expected]], row: Row) -> None:
    for name in idle_outputs(sets):
        log.warning(
            f'{row.name}: the output "{name}" is the same for every input set, '
            "so a module that ignored its inputs would pass for that output"
        )
