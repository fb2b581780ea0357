import pytest

from agnz.models.xdqso import load


@pytest.fixture(scope="session")
def folder(shared):
    return shared / "data/published/xdqso"


@pytest.fixture(scope="session")
def xdqsoz(folder):
    return load("xdqsoz", directory=folder)


@pytest.fixture(scope="session")
def xdqso(folder):
    return load("xdqso", directory=folder)
