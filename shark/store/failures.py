"""What the exceptions of the stores' clients mean. Each library has its own families of them."""

import contextlib
import email.utils
import time

from shark.errors import SharkError


class Unreachable(SharkError):
    """The store did not answer, or kept failing."""


class Denied(Unreachable):
    """The store wants other credentials. S3 also says this of a missing file."""


def status_of(error: BaseException) -> int | None:
    """The HTTP status that an exception stands for."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        # fsspec's HTTP `info` reports any failure as a missing file.
        cause = error.__cause__
        return status_of(cause) if cause and type(cause).__module__.startswith("aiohttp") else 404
    # gcsfs raises a bare OSError for 403.
    if isinstance(error, PermissionError) or str(error).startswith("Forbidden"):
        return 403
    if type(error).__name__ == "NoCredentialsError":
        return 401
    status = (
        getattr(error, "status", None) if hasattr(error, "status") else getattr(error, "code", 0)
    )
    return status if isinstance(status, int) else None


def retry_after(error: BaseException) -> float:
    """The seconds that a web server has asked to be left alone for."""
    headers = getattr(error, "headers", None) or getattr(error.__cause__, "headers", None) or {}
    text = headers.get("Retry-After", "")
    with contextlib.suppress(ValueError):
        if text.isdecimal():
            return int(text)
        return float(email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    return 0
