"""Whether a case's device can be timed, for the commands that compare or rank times."""

from shark.schema.case import Build
from shark.settings import Settings
from shark.store.runners import runner_of


def why_untimed(build: Build, settings: Settings) -> str:
    """Empty if it can be timed."""
    runner = runner_of(build, settings)
    why = runner.untimed if runner else "it is only compiled for"
    return why and f"{build.label} cannot be timed: {why}"
