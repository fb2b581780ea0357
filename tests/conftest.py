import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("AGNZ_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()


@pytest.fixture(scope="session")
def shared():
    """The folder of real survey files. Tests that use it are marked `realdata`."""
    if not (SHARED / "data").is_dir():
        reason = f"no survey data in {SHARED}; set AGNZ_TEST_DATA"
        if os.environ.get("AGNZ_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.realdata)
