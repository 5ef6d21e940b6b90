import pytest

from tests.site.factories import SiteFixture


@pytest.fixture
def site(db, tmp_path):
    return SiteFixture(tmp_path)
