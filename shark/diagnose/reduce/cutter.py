"""Specimens that are cut out of one program, and fed the values that they had in it."""

import dataclasses
import math
from collections.abc import Collection, Sequence

from shark.diagnose.reduce.outline import Cut, Value
from shark.diagnose.reduce.search import Search
from shark.diagnose.reduce.specimen import Specimen
from shark.schema.entry import Tensor

_FIRST_GROUP = 48  # of steps whose values are looked at in one module. Each next is twice as large
_STRETCHES = 12  # more would undo the fusion of steps, and so take longer to compile


class Cutter:
    def __init__(self, search: Search, base: Specimen) -> None:
        self.search, self.base, self.outline = search, base, base.outline
        self._known: dict[Value, Tensor] = {(-1, at): x for at, x in enumerate(base.inputs)}
        # A difference that does not reach the wrong output is not the one that is looked for.
        wrong = [self.outline.outputs[position] for position in base.judged]
        self._relevant = set(self.outline.cut(wrong).steps)

    def specimen(self, cut: Cut) -> Specimen | None:
        """None if its inputs cannot be had, or it would show nothing."""
        judged = tuple(at for at, (step, _) in enumerate(cut.outputs) if step in self._relevant)
        if self.base.judged and not judged:
            return None
        if self.search.lab.runs and not self._compute(cut.sources):
            return None
        made = self._edited(cut)
        return made and dataclasses.replace(made, judged=judged, least_atol=0.0)

    def first_wrong_steps(self) -> list[int]:
        """For a mismatch: where the two builds first part, when values on the way are returned.

        That changes what is fused, and can hide the fault. Then the list is longer, or empty.
        """
        steps = [step for step in self.outline.working if step in self._relevant]
        start, size = 0, _FIRST_GROUP
        while group := steps[start : start + size]:
            if found := self._first_wrong_stretch(group):
                while len(found) > 1 and (finer := self._first_wrong_stretch(found)):
                    found = finer
                return found
            start, size = start + size, 2 * size
        return []

    def _first_wrong_stretch(self, steps: list[int]) -> list[int]:
        """One module for each build, which returns all that leaves each stretch of the steps."""
        size = math.ceil(len(steps) / _STRETCHES)
        stretches = [steps[start : start + size] for start in range(0, len(steps), size)]
        leaving = {value for each in stretches for value in self.outline.part(each).outputs}
        values = [value for value in self.outline.joints(steps) if value in leaving]
        cut = self.outline.cut(values, {value for value in self._known if value[0] not in steps})
        if not (exposed := self._learn(cut)):
            return []
        lab, goldens = self.search.lab, [self._known[value] for value in values]
        outputs = lab.suspect_outputs(exposed, self.search.journal())
        wrong = lab.first_wrong(outputs, goldens, range(len(goldens)))
        return next(x for x in stretches if values[wrong.position][0] in x) if wrong else []

    def _compute(self, values: Collection[Value]) -> bool:
        """Have the second build give them. The values on the way are kept, for later cuts."""
        if not (missing := [value for value in values if value not in self._known]):
            return True
        cut = self._from_known(missing)
        passed = self.outline.joints(x for x in cut.steps if self.outline.steps[x].working)
        wider = self._from_known([*missing, *(x for x in passed if x not in self._known)])
        return bool(self._learn(wider) or (wider != cut and self._learn(cut)))

    def _from_known(self, values: Sequence[Value]) -> Cut:
        return self.outline.cut(values, self._known.keys() - set(values))

    def _learn(self, cut: Cut) -> Specimen | None:
        if not (cut.outputs and (made := self._edited(cut))):
            return None
        outputs = self.search.lab.right_outputs(made, self.search.journal())
        if len(outputs) != len(cut.outputs):
            return None
        for value, tensor in zip(cut.outputs, outputs, strict=True):
            form = self.outline.form(value)
            if form and form.element == f"u{tensor.type}":  # IREE's integers come back signless
                tensor = dataclasses.replace(tensor, type=form.element)
            self._known[value] = tensor
        return made

    def _edited(self, cut: Cut) -> Specimen | None:
        inputs = [self._known[value] for value in cut.sources] if self.search.lab.runs else []
        arguments = cut.steps, cut.sources, cut.outputs
        return self.search.edited(self.base, "cut", *arguments, inputs=inputs)
