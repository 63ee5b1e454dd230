"""URLs as they may be shown."""

import re

_CREDENTIALS = re.compile(r"(?<=://)([^/\s:]+:(?!\d+/)\S*|[^/\s]*)@")  # a secret may hold a slash
_QUERY = re.compile(r"""(://[^\s?'"]*)\?[^\s'"]*""")


def redact(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text))
