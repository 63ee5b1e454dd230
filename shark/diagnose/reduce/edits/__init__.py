"""Edits of a program through MLIR's bindings. They run only in the editor's child process.

Each takes the entry function, changes it in place, and raises `Inapplicable` if it cannot.
"""


class Inapplicable(Exception):
    """The edit does not fit this program."""
