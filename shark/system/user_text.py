"""Text files that users write."""

from pathlib import Path

from shark.errors import UsageError


def read_text(path: Path, what: str = "the file", saved_as: str = "UTF-8") -> str:
    """With or without a byte-order mark. Line endings are kept."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {what} {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text; save {what} as {saved_as}") from error
