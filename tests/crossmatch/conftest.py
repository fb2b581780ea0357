import os
import socket
from dataclasses import replace

import pytest

from agnz.crossmatch import archives


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No test can reach an archive: the presets lose their addresses, and only loopback resolves."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for name, preset in archives.PRESETS.items():
        monkeypatch.setitem(archives.PRESETS, name, replace(preset, url="no-address"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AGNZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archives, "BACKOFF_SECONDS", 0.001)


@pytest.fixture
def require():
    """Skip a test whose outside program is absent; with AGNZ_REQUIRE_TOOLS set, as in CI, fail it."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("AGNZ_REQUIRE_TOOLS") else pytest.skip)(reason)

    return check
