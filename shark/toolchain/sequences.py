"""All of a program's input sets, where a call that fails must not hide the others' answers."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import StageError
from shark.system.journal import Journal
from shark.system.log import Waypoint
from shark.toolchain import runner
from shark.toolchain.module import Module
from shark.toolchain.runner import Answer, CallFailed

_MOST_SPLITS = 4  # of a sequence, around calls that fail. After that, each set is called alone
# Once a call has hung, the later ones get a share of the deadline, and so many of them may hang.
_SHARE_AFTER_HANG, _LEAST_DEADLINE_S, _MOST_HANGS = 0.1, 2, 5


@dataclass(frozen=True)
class Ran:
    """By the set's number. A set that is in neither was not reached."""

    answers: dict[int, Answer] = field(default_factory=dict)
    failures: dict[int, StageError] = field(default_factory=dict)


def run_all(module: Module, scratch: Path, journal: Journal) -> Ran:
    """Raises for a failure of the first set, of the machine or of the set-up."""
    search, start = _Search(module, scratch, journal), len(journal.commands)
    sequences = module.program.sequences
    for place, numbers in enumerate(sequences, 1):
        if len(sequences) > 1:
            journal.report(Waypoint("input sets", place, len(sequences)))
        search.run(numbers)
    if failures := search.ran.failures:
        journal.commands[start:] = [search.commands[min(failures)]]
    return Ran(dict(sorted(search.ran.answers.items())), dict(sorted(failures.items())))


class _Search:
    """A tool that fails writes no output, so the calls around the failed one are made again."""

    def __init__(self, module: Module, scratch: Path, journal: Journal) -> None:
        self._module, self._scratch, self._journal = module, scratch, journal
        program = module.program
        self._stateful = bool(program.carried) or any(
            each.stateful for each in program.signatures.values()
        )
        self._splits = 0
        self._hung: list[int] = []
        self.ran = Ran()
        self.commands: dict[int, str] = {}  # that which failed, for each failure

    def run(self, numbers: Sequence[int]) -> None:
        if not numbers or (self._after_hang(numbers) and len(self._hung) >= _MOST_HANGS):
            return
        if len(numbers) > 1 and self._splits >= _MOST_SPLITS and not self._stateful:
            for number in numbers:
                self.run([number])
            return
        try:
            self.ran.answers.update(zip(numbers, self._call(numbers), strict=True))
        except StageError as error:
            index = error.number if isinstance(error, CallFailed) else 0
            if numbers[index] == 0 or error.cause in ("setup", "machine", "harness"):
                raise
            self._split(numbers[:index], numbers[index], numbers[index + 1 :], error)

    def _split(
        self, before: Sequence[int], failed: int, after: Sequence[int], error: StageError
    ) -> None:
        self.commands[failed] = self._journal.commands[-1]
        self._splits += 1
        if self._stateful and before and self._splits > _MOST_SPLITS:
            raise error  # it fails somewhere else each time
        if error.cause == "timeout":
            if self._hung:
                error = _noted(error, f"that was shortened, since input set {self._hung[0]} hung")
            self._hung.append(failed)
        self.run(before)
        # A call that damages memory may kill the process only in a later one.
        explained = any(number in self.ran.failures for number in before)
        earlier = f"the {len(before)} calls before it" if len(before) > 1 else "the call before it"
        if self._stateful:
            if not explained:
                self.ran.failures[failed] = _noted(error, f"after {earlier}") if before else error
            return
        if before and error.cause != "timeout":
            self.run([failed])
            if failed in self.ran.answers and not explained:
                del self.ran.answers[failed]
                needs = f"this call returns when it is made alone, and fails after {earlier}"
                self.ran.failures[failed] = _noted(error, needs)
        else:
            self.ran.failures[failed] = error
        self.run(after)

    def _after_hang(self, numbers: Sequence[int]) -> bool:
        return bool(self._hung) and numbers[0] > self._hung[0]

    def _call(self, numbers: Sequence[int]) -> list[Answer]:
        deadline = self._journal.timeout
        if self._after_hang(numbers):
            deadline = max(deadline * _SHARE_AFTER_HANG, min(deadline, _LEAST_DEADLINE_S))
        journal = dataclasses.replace(self._journal, timeout=deadline)  # it shares the commands
        journal.progress = self._journal.progress
        module, scratch = self._module, self._scratch
        calls = [module.call(module.program.sets[number], scratch) for number in numbers]
        with runner.load(module.binary, journal) as loaded:
            return loaded.call_watched(calls, scratch)


def _noted(error: StageError, note: str) -> StageError:
    return StageError(
        error.diagnostic, error.cause, advice=[note], signal=error.signal, log=error.log
    )
