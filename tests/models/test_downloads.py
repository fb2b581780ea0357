"""`agnz fetch`, against a server on the loopback interface."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import agnz
from agnz.cli.app import main
from agnz.models import downloads


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves a folder; gives its URL and the list of paths asked for."""
    monkeypatch.setenv("AGNZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("XDQSODATA", raising=False)
    servers, asked = [], []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    def start(folder):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", asked

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_the_authors_files_are_fetched_and_run(serve, shared, capsys):
    with pytest.raises(agnz.AgnzError, match="agnz fetch largess"):
        downloads.largess_path()
    url, _ = serve(shared / "data/published")
    assert main(["fetch", "--mirror", url]) == 0
    assert "xdqsoz_relflux_fits_galex_ukidss_wise.fits: 404" in capsys.readouterr().err
    assert downloads.largess_path().read_text().startswith("#NAME")
    assert agnz.load("xdqsoz").predict(shared / "files/sdss_dr16q.fits").table["p_qso"][1] > 0.9


def test_only_whole_and_true_files_are_kept(serve, tmp_path, monkeypatch, capsys):
    served, cached = tmp_path / "site/largess/table.txt", tmp_path / "cache/largess/table.txt"
    served.parent.mkdir(parents=True)
    monkeypatch.setattr(
        downloads, "listing", lambda _: {"table.txt": (4, hashlib.sha256(b"true").hexdigest())}
    )
    url, asked = serve(tmp_path / "site")
    command = ["fetch", "largess", "--mirror", url]

    assert main(command) == 1
    assert "404" in capsys.readouterr().err
    served.write_bytes(b"fake")
    assert main(command) == 1
    assert "checksum" in capsys.readouterr().err
    assert not list(cached.parent.iterdir())

    served.write_bytes(b"true")
    assert main(command) == 0
    asked.clear()
    assert (main(command), asked) == (0, [])
    cached.write_bytes(b"trux")
    assert (main(command), cached.read_bytes()) == (0, b"true")


def test_an_unknown_collection(capsys):
    assert main(["fetch", "everything"]) == 1
    assert "choose from xdqso, largess" in capsys.readouterr().err
