import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from liftproof.cli import main

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real data and peers' values, kept beside the project. Tests that need them skip without."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no shared folder beside the project")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def require():
    """Skip where an outside program is absent, except in CI, which installs them all."""

    def check(found, name):
        if not found:
            stop = pytest.fail if os.environ.get("LIFTPROOF_REQUIRE_TOOLS") else pytest.skip
            stop(f"{name} is not installed")
        return found

    return check
