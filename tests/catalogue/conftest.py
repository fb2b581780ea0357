import pytest

from agnz.catalogue import open_catalogue, text


@pytest.fixture
def opened(tmp_path):
    """Save text or bytes as a file, and open it."""

    def open_content(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_catalogue(tmp_path / name)

    return open_content


@pytest.fixture
def tiny_blocks(monkeypatch):
    """So that a few rows of text span many blocks."""
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 64)
    monkeypatch.setattr(text, "BLOCK_BYTES", 256)
