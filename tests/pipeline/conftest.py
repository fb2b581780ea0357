import pytest

import agnz
from agnz.catalogue import write_table
from tests.pipeline.samples import MODEL, wise_sources


@pytest.fixture(scope="session")
def sources():
    """A little over one chunk."""
    return wise_sources(8500)


@pytest.fixture(scope="session")
def expected(sources):
    return agnz.load(MODEL).predict(sources)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sources):
    """The working directory, with the sources in in.parquet."""
    monkeypatch.chdir(tmp_path)
    write_table(sources, "in.parquet")
    yield tmp_path
    agnz.set_threads(None)
