"""Step changes in a series of nightly timings."""

import math
from collections.abc import Sequence

import numpy as np

_LEAST_NIGHTS = 2  # on each side: one odd night is an outlier, not a step
_LEAST_NOISE, _LEAST_STEP, _SIGMAS = 0.015, math.log(1.05), 5


def find_steps(seconds: Sequence[float]) -> list[int]:
    """The index of the first night of each new level, by binary segmentation."""
    if len(seconds) < 2 * _LEAST_NIGHTS:
        return []
    logs = np.log(seconds)
    # The median difference between neighbours tells the noise, and a few steps do not move it.
    noise = max(float(np.median(np.abs(np.diff(logs)))) * 1.05, _LEAST_NOISE)
    padded = np.pad(logs, 1, mode="reflect")
    logs = np.median([padded[:-2], logs, padded[2:]], axis=0)

    def split(start: int, end: int) -> list[int]:
        count, sums = end - start, np.cumsum(logs[start:end])
        if not (left := np.arange(_LEAST_NIGHTS, count - _LEAST_NIGHTS + 1)).size:
            return []
        step = np.abs((sums[-1] - sums[left - 1]) / (count - left) - sums[left - 1] / left)
        score = step / (noise * np.sqrt(1 / left + 1 / (count - left)))
        if score[best := int(score.argmax())] < _SIGMAS or step[best] < _LEAST_STEP:
            return []
        at = start + int(left[best])
        return [*split(start, at), at, *split(at, end)]

    return split(0, len(logs))
