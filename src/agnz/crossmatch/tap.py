"""One synchronous TAP query at a time, with time-outs and retries, and never a partial answer."""

import io
import time
import warnings
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import pyarrow as pa

from agnz import __version__
from agnz.catalogue import as_arrow
from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    import requests

MAX_ROWS = 200_000
MAX_REPLY_BYTES = 2**30
UPLOAD_NAME = "positions"
FIRST_WAIT, LONGEST_WAIT = 2.0, 300.0


class CutOffError(AgnzError):
    """The question or its answer is too large for the service; half of it may not be."""


class _PassingError(Exception):
    """A failure that may be gone after `wait` seconds."""

    def __init__(self, reason: str, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.wait = wait


def without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def _session(timeout: float) -> requests.Session:
    import requests

    # pyvo takes a session, but no time-out.
    class Session(requests.Session):
        def request(self, *arguments: Any, **options: Any) -> requests.Response:
            return super().request(*arguments, **{**options, "timeout": timeout})

    session = Session()
    session.headers["User-Agent"] = f"agnz/{__version__}"
    return session


def _upload(ra: Floats, dec: Floats) -> io.BytesIO:
    from astropy.table import Table

    file = io.BytesIO()
    # The names avoid ADQL's reserved words and those of any catalogue.
    Table({"cone_ra": ra, "cone_dec": dec}).write(file, format="votable")
    file.seek(0)
    return file


class TapClient:
    def __init__(self, url: str, *, timeout: float, retries: int) -> None:
        self._url, self._timeout, self._retries = url, timeout, retries
        self.name = without_password(url)

    def query(self, adql: str, positions: tuple[Floats, Floats] | None = None) -> pa.Table:
        """The whole answer. `positions` are uploaded as cone_ra and cone_dec."""
        attempt = 0
        while True:
            try:
                return self._interpret(*self._send(adql, positions))
            except _PassingError as failure:
                if attempt == self._retries:
                    raise AgnzError(
                        f"{self.name} failed {attempt + 1} times ({failure}). Finished chunks are kept, so "
                        "run the same command later; a larger --timeout or smaller --chunk-rows may help"
                    ) from None
                time.sleep(min(max(FIRST_WAIT * 2**attempt, failure.wait), LONGEST_WAIT))
                attempt += 1

    def _send(self, adql: str, positions: tuple[Floats, Floats] | None) -> tuple[int, bytes]:
        import requests
        from pyvo.dal import TAPQuery
        from urllib3.exceptions import HTTPError

        uploads = {UPLOAD_NAME: _upload(*positions)} if positions else None
        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            with (
                _session(self._timeout) as session,
                TAPQuery(
                    self._url, adql, maxrec=MAX_ROWS, uploads=uploads, session=session
                ).submit() as reply,
            ):
                status, wait = reply.status_code, reply.headers.get("Retry-After", "")
                if status >= 500 or status in (408, 429):
                    raise _PassingError(f"HTTP {status}", float(wait) if wait.isdecimal() else 0.0)
                while piece := reply.raw.read1(2**16, decode_content=True):
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise CutOffError(f"{self.name} sent over {MAX_REPLY_BYTES:,} bytes")
                    if time.monotonic() > deadline:
                        raise _PassingError(f"no complete reply in {self._timeout:g} s")
        except requests.exceptions.InvalidURL:
            raise AgnzError(f"{self.name} is no valid address") from None
        except (requests.RequestException, HTTPError) as error:
            raise _PassingError(type(error).__name__) from None
        return status, bytes(body)

    def _interpret(self, status: int, body: bytes) -> pa.Table:
        from astropy.io import votable

        if status == 413:
            raise CutOffError(f"{self.name} refused the upload as too large")
        try:
            with warnings.catch_warnings(action="ignore"):
                document = votable.parse(io.BytesIO(body), verify="ignore")
        except Exception:  # The parser raises many kinds on a damaged document.
            if status >= 400:
                raise AgnzError(f"{self.name} answered HTTP {status}; check the address") from None
            raise _PassingError("a damaged reply" if body else "an empty reply") from None
        # A service that has already said OK reports an overflow or an error after the rows.
        states = {i.value.upper(): i for i in document.iter_info() if i.name.upper() == "QUERY_STATUS"}
        if "ERROR" in states and "OK" in states:
            raise _PassingError(f"an error part-way through: {(states['ERROR'].content or '')[:300]}")
        if "ERROR" in states or status >= 400:
            reason = states["ERROR"].content if "ERROR" in states else f"HTTP {status}"
            raise AgnzError(f"{self.name} refused the query: {(reason or '').strip()[:500]}")
        table = next(document.iter_tables(), None)
        if "OVERFLOW" in states or (table is not None and len(table.array) >= MAX_ROWS):
            raise CutOffError(f"{self.name} cuts off its reply, however little is asked")
        if table is None or not table.fields:
            raise _PassingError("a reply with no table")
        return as_arrow(table.to_table(use_names_over_ids=True))
