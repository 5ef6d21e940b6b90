"""The site's own settings, on a temporary data directory. FORESCORE_TEST_DATABASE_URL selects PostgreSQL."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from forescore.site.server.data_directory import DataDirectory

_directory = Path(tempfile.mkdtemp(prefix="forescore-tests-"))
atexit.register(shutil.rmtree, _directory, ignore_errors=True)
DataDirectory(_directory).initialize()
_url = os.environ.get("FORESCORE_TEST_DATABASE_URL", "")

with mock.patch.dict(os.environ, FORESCORE_DATA=str(_directory), FORESCORE_DATABASE_URL=_url):
    from forescore.site.settings import *  # noqa: F403
    from forescore.site.settings import DATABASES

# A file rather than memory, so that threads lock the database as they do in production.
DATABASES["default"]["TEST"] = {"NAME": f"test_{os.getpid()}" if _url else str(_directory / "test.sqlite3")}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
