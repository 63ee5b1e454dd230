"""Keeps `pytest --tank_url /elsewhere` in the project that it was typed in.

pytest chooses its configuration before it knows any plugin's options. It takes an option's value
that exists on disk for a test path, looks for a project there, and so never loads the suite. This
module is loaded in every project, adds no option, and acts only where the suite was opted into.
"""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    words = [str(word) for word in early_config.invocation_params.args]
    own = early_config.invocation_params.dir / "pyproject.toml"
    missed = early_config.inipath != own and not early_config.known_args_namespace.inifilename
    if missed and own.is_file() and b"-p shark.plugin" in own.read_bytes():
        from shark.settings import with_equals

        if with_equals(words) != words:
            raise SystemExit(pytest.main(with_equals(words)))
    return (yield)
