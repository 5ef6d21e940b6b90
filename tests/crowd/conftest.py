import pytest

import forescore


@pytest.fixture(scope="session")
def gjp(shared):
    return forescore.import_gjp(shared / "data" / "gjp")
