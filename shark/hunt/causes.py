"""Grouping a hunt's failures by their cause, and counting each program for its operators."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping

from shark.hunt.trial import Outcome
from shark.schema.hunt import KINDS, Cause, Chain, Hunt, Verdicts
from shark.verify.failures import is_vague, overwrites

_WORDS = {
    "wrong on extreme inputs": "extreme",
    "wrong answer": "wrong",
    "missing lowering": "missing",
}


def is_same(known: Cause, found: Cause) -> bool:
    """A message tells a cause. Wrong values, hangs and bare crashes go by the operators."""
    if (known.kind, known.failure.stage) != (found.kind, found.failure.stage):
        return False
    if _told_by(known) or _told_by(found):
        return _told_by(known) == _told_by(found)
    return (
        bool(known.site and known.site == found.site)
        or known.operations == found.operations  # several of torch's names may stand for one
        or (
            known.chain.framework == found.chain.framework
            and known.chain.operators == found.chain.operators
        )
    )


def _told_by(cause: Cause) -> str:
    """What shows the cause whatever the operators, if anything does."""
    failure = cause.failure
    if overwrites(failure):
        return "overwrite"
    if failure.sets and all("subnormals" in each for each in failure.sets):
        return "subnormals"  # IREE takes them for zero, which any comparison shows
    return "" if failure.stage == "compare" or is_vague(failure) else failure.diagnostic


def record(hunt: Hunt, chain: Chain, outcomes: Mapping[str, Outcome]) -> None:
    table = hunt.operators[chain.framework]
    for step in chain.steps:
        traits = table[step.operator].traits
        traits += [each for each in step.traits if each not in traits]
    named: list[str] = []
    for device, outcome in outcomes.items():
        if isinstance(outcome, str):
            if len(chain.steps) == 1:
                count_one(table[chain.operators[0]].no_verdict, outcome)
        elif isinstance(outcome, Cause):
            named.append(name := _place(hunt, outcome, named))
            for operator in {*outcome.chain.operators}:
                count_one(table[operator].verdicts.setdefault(device, Verdicts()).failed, name)
        else:
            for operator in {*chain.operators}:
                verdicts = table[operator].verdicts.setdefault(device, Verdicts())
                verdicts.passed += outcome.was_run
                verdicts.compiled += not outcome.was_run


def count_one(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


def _place(hunt: Hunt, found: Cause, on_other_devices: Iterable[str]) -> str:
    """The name of its cause, which is added if it is new."""
    [device] = found.devices
    for name, known in hunt.causes.items():
        if known.state == "mended" or not is_same(known, found):
            continue
        if device in known.devices:
            fits_name = known.chain.operators == found.chain.operators
            if known.state == "unconfirmed" and fits_name and _weight(found) < _weight(known):
                hunt.causes[name] = dataclasses.replace(found, name=name, devices=known.devices)
            return name
        if name in on_other_devices:
            hunt.causes[name] = dataclasses.replace(known, devices=(*known.devices, device))
            return name
    words = [_WORDS.get(found.kind, found.kind), found.chain.framework]
    words += (x.removeprefix("nn.functional.") for x in found.chain.operators)
    stem = re.sub(r"[\W_]+", "_", "_".join(words)).strip("_")
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken = {name.lower() for name in hunt.causes}  # each is also a file's name
    name = next(each for each in names if each.lower() not in taken)
    hunt.causes[name] = dataclasses.replace(found, name=name)
    return name


def _weight(cause: Cause) -> tuple[object, ...]:
    """The lighter is the better example: wrong on typical inputs, static, and in f32."""
    chain = cause.chain
    is_usual = all(each.type == "f32" for each in chain.inputs)
    return cause.failure.ring != "typical", not is_usual, chain.shape != "static"


def forget_programs(hunt: Hunt, cause: str) -> None:
    """For one that no longer fails: its operators are then tried as if it never had."""
    for table in hunt.operators.values():
        for verdicts in (x for each in table.values() for x in each.verdicts.values()):
            verdicts.failed.pop(cause, None)


def ranked(hunt: Hunt, names: Iterable[str]) -> list[Cause]:
    """The worst kind first, and within it the cause of the most failures."""
    causes = (hunt.causes[name] for name in names)
    return sorted(causes, key=lambda x: (KINDS.index(x.kind), -hunt.programs_failed(x.name)))
