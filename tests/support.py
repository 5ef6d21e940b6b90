"""The paths and external programs that tests require."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def require_resource(is_available, name):
    """Skip the test where the resource `name` is missing, except in CI, where that is a failure."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not available")


def require_program(name):
    """Return the path of the executable `name`, or skip the test."""
    path = shutil.which(name)
    require_resource(path, name)
    return path
