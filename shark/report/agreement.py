"""A result's agreement, as a person reads it."""

import math

from shark.schema.agreement import Agreement, Difference

_SHOWN = 5


def agreement_lines(found: Agreement | None) -> list[str]:
    """Such as `980 of 1000 predictions equal torch's (98%)`, and then the examples that differ."""
    if not found:
        return []
    theirs = "the goldens" if found.against == "user" else found.against
    whose = "the goldens'" if found.against == "user" else f"{theirs}'s"
    examples = f"{found.examples} example{'' if found.examples == 1 else 's'}"
    if found.least_cosine is not None:
        cosine = math.floor(found.least_cosine * 1e6) / 1e6
        line = f'least cosine to {whose} "{found.output}", of {examples}: {cosine:.6f}'
        return [f"{line}, at {_example(found.differences[0])}" if cosine < 0.999999 else line]
    counted = "predictions" if found.kind == "class" else f"predicted tokens, in {examples},"
    share = _percent(found.score)
    lines = [f"{found.equal} of {found.predictions} {counted} equal {whose} ({share})"]
    if found.accuracy is not None and found.framework_accuracy is not None:
        lines.append(
            f"accuracy on {found.labelled} labelled: IREE {_percent(found.accuracy)}, "
            f"{theirs} {_percent(found.framework_accuracy)}"
        )
    lines += [f"  {_difference(each, theirs)}" for each in found.differences[:_SHOWN]]
    if found.differing > _SHOWN:
        listed = len(found.differences)
        lines.append(f"  and {found.differing - _SHOWN} more; results.jsonl lists {listed}")
    return lines


def _percent(share: float) -> str:
    """Rounded down, so that only all of them is 100%."""
    return f"{math.floor(round(share * 1e4, 6)) / 100:g}%"


def _example(each: Difference) -> str:
    return f"{each.place} {each.text!r}" if each.text else each.place


def _difference(each: Difference, theirs: str) -> str:
    where = "" if each.position is None else f", token {each.position}"
    answers = {"IREE": each.iree, theirs: each.framework, "label": each.label}
    said = ", ".join(f"{who} {_class(name)}" for who, name in answers.items() if name)
    return f"{_example(each)}{where}: {said}"


def _class(name: str) -> str:
    return name if name.replace("_", "").isalnum() else repr(name)
