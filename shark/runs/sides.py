"""A side: one of two things that are compared. It is a release, a build folder, or flags."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema.case import Case
from shark.schema.values import RELEASE
from shark.settings import Settings
from shark.toolchain import flagsets


@dataclass(frozen=True)
class Side:
    name: str  # as it was typed
    settings: Settings
    flags: str | None = None  # in place of each row's own for its device

    def applied(self, case: Case) -> Case:
        return case if self.flags is None else flagsets.parse(case.kind, self.flags).applied(case)


def parse_side(text: str, settings: Settings) -> Side:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111
    if text and os.path.isdir(path):  # noqa: PTH112  (unlike Path's, these take any text)
        return Side(text, dataclasses.replace(settings, iree_dir=path))
    if RELEASE.fullmatch(text):
        return Side(text, dataclasses.replace(settings, iree_dir=text))
    if text.endswith((".json", ".mlir")) and os.path.isfile(path):  # noqa: PTH113
        return Side(text, dataclasses.replace(settings, model_config_path=path))
    try:
        flagsets.parse("cpu", text)
    except UsageError as error:
        raise UsageError(f"{text!r} is no folder or release, and as flags: {error}") from error
    return Side(text, settings, text)
