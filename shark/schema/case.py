"""A case: one row of the list, at one shape, on one device."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shark.schema.failure import KnownFailure
from shark.schema.names import SHAPES, device_kind
from shark.schema.row import Row


@dataclass(frozen=True)
class Case:
    row: Row
    shape: str
    device: str  # as the user named it: a kind, or a URI such as cuda://1

    @property
    def kind(self) -> str:
        return device_kind(self.device)

    @property
    def id(self) -> str:
        return f"{self.row.name}_{self.row.framework}_{self.shape}_{self.device}"

    @property
    def key(self) -> str:
        """Its id for any device of its kind."""
        return case_key(self.row, self.shape, self.kind)

    @property
    def known_failures(self) -> tuple[KnownFailure, ...]:
        return self.row.known_failures.get((self.shape, self.kind), ())

    @property
    def folder(self) -> str:
        """A name for the folders that hold this case's files."""
        return f"{self.row.folder}_{self.shape}_{re.sub(r'[^a-zA-Z0-9-]+', '_', self.device)}"

    def __str__(self) -> str:
        return f"{self.row.name} ({self.row.framework}, {self.shape}, {self.device})"


def case_key(row: Row, shape: str, kind: str) -> str:
    return f"{row.name}_{row.framework}_{shape}_{kind}"


def cases_of(rows: Iterable[Row], devices: Sequence[str]) -> list[Case]:
    return [Case(row, shape, device) for row in rows for shape in SHAPES for device in devices]
