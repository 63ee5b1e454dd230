"""The commit that a run or a snapshot is named after."""

from shark.errors import StageError
from shark.settings import Settings
from shark.system import process
from shark.system.journal import Journal


def current_sha(settings: Settings) -> str:
    """--ci_sha, or else HEAD of the repository that holds the list. Empty if there is neither."""
    if settings.ci_sha:
        return settings.ci_sha
    try:
        argv = ["git", "-C", str(settings.models.parent), "rev-parse", "--verify", "HEAD"]
        return process.run(argv, Journal(timeout=30)).stdout.strip()
    except StageError:  # git is not installed
        return ""


def checkout_of(settings: Settings) -> str:
    """The top of the repository that holds the list. Empty if none does."""
    return next((str(x) for x in settings.models.absolute().parents if (x / ".git").exists()), "")
