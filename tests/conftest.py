import os
from types import SimpleNamespace

import pytest
from hypothesis import Phase, settings
from hypothesis.internal.conjecture import providers

import forescore
from tests.support import SHARED, require_program, require_resource

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, since tests run in parallel
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, phases=list(Phase)[:-1]
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whatever is imported, so the examples would follow the order of the tests.
providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session")
def shared():
    require_resource(SHARED.is_dir(), "The real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def collaborative(shared):
    from forescore.formats.collaborative import import_collaborative

    return import_collaborative(shared / "data" / "collaborative")


@pytest.fixture(scope="session")
def acx(shared):
    from forescore.formats.wide import import_wide

    return import_wide(shared / "data" / "acx-2023", percent=True)


@pytest.fixture(scope="session")
def simulated():
    return forescore.simulate(seed=1).tournament


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("score", directory)` has `.code`, `.out` and `.err`."""
    from forescore.cli import main

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
