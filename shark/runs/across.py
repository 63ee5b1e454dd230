"""What the results of one run say together: a case fails on one device and passes on another."""

import collections
import dataclasses
import shlex
from collections.abc import Sequence

from shark.schema.result import CaseResult

_REDUCE = "reduce it: shark reduce "


def with_other_devices(results: Sequence[CaseResult]) -> list[CaseResult]:
    """Each failure of IREE's, with the devices that give the right outputs for the same entry."""
    passing = collections.defaultdict(list)
    for result in results:
        if result.gave_right_outputs and not result.unchecked:
            passing[result.model, result.framework, result.shape, result.entry].append(
                result.device
            )
    return [_told(x, passing[x.model, x.framework, x.shape, x.entry]) for x in results]


def reference_device(passing: Sequence[str]) -> str:
    """The one that `shark reduce` is to take the right values from."""
    return "cpu" if "cpu" in passing else passing[0]


def _told(result: CaseResult, devices: Sequence[str]) -> CaseResult:
    if not (devices and result.failure) or result.passes_on:
        return result
    reference = reference_device(devices)
    message = result.message
    if result.stage == "compare":  # other failures need no reference
        message = message.replace(_REDUCE, f"{_REDUCE}{shlex.quote(f'--against={reference}')} ")
    message += f"\nit fails on {result.device}, and passes on {', '.join(devices)}"
    return dataclasses.replace(result, passes_on=tuple(devices), message=message)
