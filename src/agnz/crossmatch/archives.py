"""A catalogue behind a TAP service: the rows in the cones are fetched, and then matched like a file.

Every word of a query is written here or was given by the service itself; the user only picks among them.
"""

import hashlib
import io
import math
import os
import re
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from agnz import __version__
from agnz.catalogue import as_arrow, open_catalogue
from agnz.core.arrays import Floats
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike, atomic_path, cache_directory
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.reference import LocalReference, ProgressReporter
from agnz.photometry.positions import PositionColumns

if TYPE_CHECKING:
    import requests
    from astropy.io.votable.tree import VOTableFile

MAX_ROWS = 200_000
MAX_REPLY_BYTES = 2**30
# Services give a synchronous query little time, so an upload of more positions becomes a job.
LARGEST_SYNCHRONOUS = 500
BACKOFF_SECONDS = 2.0
_TIMED_OUT = re.compile(r"time[ds]?[ -]?out|time limit|execution duration", re.IGNORECASE)


class TooLargeError(AgnzError):
    """The question or its answer is too large for the service; half of it may not be."""


class TooSlowError(TooLargeError):
    """The service, or the client, stopped waiting for the answer."""


class _PassingError(Exception):
    """A failure that may be gone at the next try."""

    def __init__(self, reason: str, reply: requests.Response | None = None) -> None:
        super().__init__(reason)
        self.reply = reply


class _NoSuchAddressError(AgnzError):
    """The service has no such endpoint."""


def _parse_votable(body: bytes) -> VOTableFile | None:
    from astropy.io import votable

    try:
        with warnings.catch_warnings(action="ignore"):
            return votable.parse(io.BytesIO(body), verify="ignore")
    except Exception:  # The parser raises many kinds on a damaged document.
        return None


def _query_states(document: VOTableFile | None) -> dict[str, str]:
    """{OK, ERROR or OVERFLOW: its text}. An overflow or an error may follow an OK and some rows."""
    infos = document.iter_info() if document else []
    return {i.value.upper(): i.content or "" for i in infos if i.name.upper() == "QUERY_STATUS"}


def _reason(body: bytes) -> str:
    """What the service says went wrong: in a VOTable, in plain text or on a web page."""
    text = _query_states(_parse_votable(body)).get("ERROR")
    text = text or re.sub(
        r"(?is)<(style|script)\b.*?</\1>|<[^<>]*>", " ", body[:20_000].decode(errors="replace")
    )
    return " ".join(text.split())[:500]


class TapClient:
    """One query at a time, with a time-out and retries, and never a partial answer."""

    def __init__(self, url: str, *, timeout: float, retries: int) -> None:
        import requests

        address = urlsplit(url)
        self.name = address._replace(netloc=address.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
        self._timeout, self._retries = timeout, retries
        self._largest_synchronous, self._takes_jobs = LARGEST_SYNCHRONOUS, True

        # pyvo takes a session, but no time-out.
        class Session(requests.Session):
            def request(self, method: Any, url: Any, *arguments: Any, **options: Any) -> requests.Response:
                # A job's result may be on another host, which must not see the password.
                if address.username and urlsplit(url).hostname == address.hostname:
                    options["auth"] = unquote(address.username), unquote(address.password or "")
                return super().request(method, url, *arguments, **{**options, "timeout": timeout})

        self._session, self._replies = Session(), list[requests.Response]()
        self._session.headers.update({"User-Agent": f"agnz/{__version__}", "Connection": "close"})
        self._session.hooks["response"].append(self._check_status)

    def query(
        self, adql: str, positions: tuple[Floats, Floats] | None = None, *, divisible: bool = False
    ) -> pa.Table:
        """The whole answer. `positions` are uploaded; if `divisible`, a time-out is left to the caller."""
        from urllib3 import Retry

        retry = Retry(total=None, backoff_factor=BACKOFF_SECONDS, backoff_max=300, retry_after_max=300)
        while True:
            try:
                return self._interpret(self._send(adql, positions))
            except (_PassingError, TooSlowError) as failure:
                if isinstance(failure, TooSlowError):
                    self._largest_synchronous = 0
                    if divisible:
                        raise
                if len(retry.history) == self._retries:
                    raise AgnzError(
                        f"{self.name} failed {self._retries + 1} times ({failure}). Finished chunks are "
                        f"kept, so try again later; a larger {option('timeout')} may help"
                    ) from None
                reply = getattr(failure, "reply", None)
                retry = retry.increment()
                retry.sleep(None if reply is None else reply.raw)

    def _check_status(self, reply: requests.Response, **_: Any) -> None:
        self._replies.append(reply)
        status = reply.status_code
        # VOLLT answers a synchronous query that ran out of time with 202.
        is_slow = status in (408, 504) or (status == 202 and reply.url.endswith("/sync"))
        if status < 400 and not is_slow:
            return
        reason = f"HTTP {status}: {_reason(self._body(reply))}".removesuffix(": ")
        if is_slow or _TIMED_OUT.search(reason):
            raise TooSlowError(reason)
        if status == 413:
            raise TooLargeError(f"{self.name} refused the upload as too large ({reason})")
        if status in (404, 405, 501):
            raise _NoSuchAddressError(f"{self.name} answered {reason}; check the address")
        if status >= 500 or status == 429:
            raise _PassingError(reason, reply)
        raise AgnzError(f"{self.name} refused the query ({reason})")

    def _body(self, reply: requests.Response) -> bytes:
        deadline, body = time.monotonic() + self._timeout, bytearray()
        with reply:
            while piece := reply.raw.read1(2**16, decode_content=True):
                body += piece
                if len(body) > MAX_REPLY_BYTES:
                    raise TooLargeError(f"{self.name} sent over {MAX_REPLY_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise TooSlowError(f"no complete reply in {self._timeout:g} s")
        return bytes(body)

    def _send(self, adql: str, positions: tuple[Floats, Floats] | None) -> bytes:
        import requests
        import urllib3.exceptions
        from astropy.table import Table
        from pyvo.dal import AsyncTAPJob, DALAccessError, TAPQuery
        from pyvo.dal.exceptions import DALJobTimeoutError

        # The names avoid ADQL's reserved words and those of any catalogue.
        uploads = {"positions": Table(list(positions), names=["cone_ra", "cone_dec"])} if positions else None
        request = {"maxrec": MAX_ROWS, "uploads": uploads, "session": self._session}
        try:
            if positions and len(positions[0]) > self._largest_synchronous and self._takes_jobs:
                try:
                    return self._run(AsyncTAPJob.create(self.name, adql, **request))
                except _NoSuchAddressError:
                    self._takes_jobs = False
            return self._body(TAPQuery(self.name, adql, **request).submit())
        except requests.exceptions.InvalidURL:
            raise AgnzError(f"{self.name} is no valid address") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError, DALAccessError) as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(
                cause, requests.ReadTimeout | urllib3.exceptions.ReadTimeoutError | DALJobTimeoutError
            ):
                raise TooSlowError(f"no reply in {self._timeout:g} s") from None
            raise _PassingError(type(cause).__name__) from None
        except AgnzError:
            raise
        except ValueError:
            raise _PassingError("a damaged description of the job") from None
        finally:
            # pyvo leaves its replies open.
            while self._replies:
                self._replies.pop().close()

    def _run(self, job: Any) -> bytes:
        """Run an asynchronous job, and remove it from the service whatever comes of it."""
        from pyvo.dal import DALServiceError

        try:
            try:
                job.run().wait(timeout=self._timeout)
            except DALServiceError:
                # Services abort a job that overruns, which pyvo reports as its own failure to wait.
                if job.phase != "ABORTED":
                    raise
            state = job.job
            if state.phase == "COMPLETED" and (result := job.result_uri):
                return self._body(self._session.get(result, stream=True))
            reason = state.errorsummary.message.content if state.errorsummary else None
            if state.phase == "ABORTED":
                raise TooSlowError(reason or "the service aborted the job")
            raise self._refusal(
                reason or _reason(self._body(self._session.get(f"{job.url}/error", stream=True)))
            )
        finally:
            with suppress(Exception):
                job.delete()

    def _refusal(self, reason: str) -> AgnzError:
        reason = " ".join(reason.split())[:500]
        return (
            TooSlowError(reason)
            if _TIMED_OUT.search(reason)
            else AgnzError(f"{self.name} refused the query: {reason}")
        )

    def _interpret(self, body: bytes) -> pa.Table:
        document = _parse_votable(body)
        states = _query_states(document)
        if "ERROR" in states:
            if "OK" in states and not _TIMED_OUT.search(states["ERROR"]):
                raise _PassingError(f"an error part-way through: {states['ERROR'][:300]}")
            raise self._refusal(states["ERROR"])
        table = next(document.iter_tables(), None) if document else None
        if "OVERFLOW" in states or (table is not None and len(table.array) >= MAX_ROWS):
            raise TooLargeError(f"{self.name} cuts off its reply, however little is asked")
        if table is None or not table.fields:
            reason = "a damaged table" if b"<VOTABLE" in body[:2000] else _reason(body) or "an empty reply"
            raise TooSlowError(reason) if _TIMED_OUT.search(reason) else _PassingError(reason)
        return as_arrow(table.to_table(use_names_over_ids=True))


_JOIN = (
    "SELECT {columns} FROM {table} AS t, TAP_UPLOAD.positions AS u "
    "WHERE CONTAINS(POINT('ICRS', {ra}, {dec}), CIRCLE('ICRS', u.cone_ra, u.cone_dec, {radius})) = 1"
)
# IRSA's own form of the join leaves the upload out of FROM.
_IRSA_JOIN = (
    "SELECT {columns} FROM {table} AS t WHERE CONTAINS(POINT(ra, dec), "
    "CIRCLE(TAP_UPLOAD.positions.cone_ra, TAP_UPLOAD.positions.cone_dec, {radius})) = 1"
)


@dataclass(frozen=True)
class Preset:
    """A table at a service, and the columns that are fetched unless `keep` names more.

    With a `cone`, nothing is uploaded: that condition is written into the query for each position.
    """

    url: str
    table: str
    columns: str
    query: str = _JOIN
    cone: str | None = None


def _each(bands: str, patterns: str) -> str:
    return " ".join(patterns.replace("#", band) for band in bands.split())


_IRSA = "https://irsa.ipac.caltech.edu/TAP"
_CDS = "https://tapvizier.cds.unistra.fr/TAPVizieR/tap"
# fmt: off
PRESETS = {
    "allwise": Preset(_IRSA, "allwise_p3as_psd",
        f"designation {_each('1 2 3 4', 'w#mpro w#sigmpro')} ph_qual cc_flags ext_flg", _IRSA_JOIN),
    "catwise": Preset(_IRSA, "catwise_2020",
        f"source_name {_each('1 2', 'w#mpro w#sigmpro')} cc_flags ab_flags", _IRSA_JOIN),
    "allwise-cds": Preset(_CDS, '"II/328/allwise"',
        f"AllWISE {_each('1 2 3 4', 'W#mag e_W#mag')} qph ccf ex"),
    "catwise-cds": Preset(_CDS, '"II/365/catwise"', f"Name {_each('1 2', 'W#mproPM e_W#mproPM')} ccf abf"),
    "legacy": Preset("https://datalab.noirlab.edu/tap", "ls_dr10.tractor",
        "ls_id release type maskbits ebv "
        + _each("g r i z w1 w2 w3 w4", "flux_# flux_ivar_# mw_transmission_#"),
        "SELECT {columns} FROM {table} AS t WHERE ", "'t' = Q3C_RADIAL_QUERY(ra, dec, {:.8f}, {:.8f}, {})"),
    "panstarrs": Preset(_CDS, '"II/349/ps1"',
        f"objID Qual {_each('g r i z y', '#mag e_#mag #Kmag e_#Kmag')}"),
    "gaia": Preset("https://gea.esac.esa.int/tap-server/tap", "gaiadr3.gaia_source",
        f"source_id {_each('parallax pmra pmdec', '# #_error')} "
        + _each("g bp rp", "phot_#_mean_mag phot_#_mean_flux_over_error")),
}
# fmt: on

# Part of every key, so that chunks in another layout are never read.
_CACHE_VERSION = 1
_CACHE_SECONDS = 30 * 86_400
_MOST_CONES_IN_A_QUERY = 100
_PLAIN_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_TABLE_NAME = rf'(?:{_PLAIN_NAME}|"[^"\n]+")(?:\.(?:{_PLAIN_NAME}|"[^"\n]+")){{0,2}}'
# One query has one radius, which lets the service use its index; radii are rounded up to these steps.
_SMALLEST_RADIUS, _RADIUS_STEP = 15.0, 2 ** (1 / 3)


def names_archive(against: object) -> bool:
    """Only a name or an address given as text, and not a file of that name, leads to an upload."""
    return (
        isinstance(against, str)
        and (against.lower() in PRESETS or against.lower().startswith(("http://", "https://")))
        and not os.path.lexists(against)
    )


def _delimited(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(name: str) -> str:
    return "t." + (name if re.fullmatch(_PLAIN_NAME, name) else _delimited(name))


class Archive:
    """`also_wanted` names columns to fetch besides a preset's own."""

    def __init__(
        self,
        address: str,
        find_positions: Callable[[pa.Schema], PositionColumns],
        progress: ProgressReporter,
        *,
        also_wanted: Sequence[str],
        table: str | None,
        cache: PathLike | None,
        chunk_rows: int,
        timeout: float,
        retries: int,
    ) -> None:
        preset = PRESETS.get(address.lower())
        self._client = TapClient(preset.url if preset else address, timeout=timeout, retries=retries)
        self._preset = preset or Preset(address, self._listed_table(table), "")
        self._progress, self._too_slow = progress, math.inf
        self._chunk_rows = min(chunk_rows, _MOST_CONES_IN_A_QUERY) if self._preset.cone else chunk_rows
        self._cache = Path(cache) if cache else cache_directory("archives")
        self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.name = f"{self._preset.table} at {self._client.name}"
        # What a table holds is asked afresh, so that a new column shows at once.
        self._empty = self._client.query(f"SELECT TOP 1 * FROM {self._preset.table}").slice(0, 0)
        self._selection, self.positions = "t.*", find_positions(self._empty.schema)
        if len(self.positions.columns) > 2:
            raise AgnzError(f"{self.name} has no position in degrees, so it cannot be searched by cone")
        if preset:
            wanted = [
                name.lower() for name in [*preset.columns.split(), *also_wanted, *self.positions.columns]
            ]
            self._empty = self._empty.select([n for n in self._empty.schema.names if n.lower() in wanted])
            self._selection = ", ".join(map(_column, self._empty.schema.names))
        self.schema = self._empty.schema

    def _listed_table(self, wanted: str | None) -> str:
        """The service's own spelling of a table's name."""
        names = list(map(str, self._client.query("SELECT table_name FROM TAP_SCHEMA.tables")[0].to_pylist()))
        for name in names:
            if wanted and name.replace('"', "").lower() == wanted.replace('"', "").lower():
                return name if re.fullmatch(_TABLE_NAME, name) else _delimited(name)
        listing = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        problem = f"has no table {wanted!r}" if wanted else "needs a table's name"
        raise AgnzError(f"{self._client.name} {problem}; give {option('table')} one of: {listing}")

    def _ask(self, adql: str, radius: str, ra: Floats, dec: Floats) -> pa.Table:
        if cone := self._preset.cone:
            cones = " OR ".join(cone.format(*centre, radius) for centre in zip(ra, dec, strict=True))
            return self._client.query(adql + cones, divisible=len(ra) > 1)
        return self._client.query(adql, (ra, dec), divisible=len(ra) > 1)

    def _fetch(
        self, adql: str, radius: str, ra: Floats, dec: Floats, advance: Callable[[int], None]
    ) -> list[pa.Table]:
        """The answer for these positions, from the cache if it is there; in halves if it is too much."""
        import pyarrow.parquet as pq

        question = f"{_CACHE_VERSION}\n{self._client.name}\n{adql}\n{radius}\n".encode()
        key = self._cache / hashlib.sha256(question + ra.tobytes() + dec.tobytes()).hexdigest()
        saved, was_split, answer = key.with_suffix(".parquet"), key.with_suffix(".split"), None
        with suppress(pa.ArrowInvalid, OSError):
            if time.time() - saved.stat().st_mtime < _CACHE_SECONDS:
                answer = pq.ParquetFile(saved).read()
        if answer is None and len(ra) < self._too_slow and not was_split.exists():
            try:
                answer = self._ask(adql, radius, ra, dec)
                with atomic_path(saved, overwrite=True) as draft:
                    pq.write_table(answer, draft)
            except TooLargeError as error:
                if len(ra) == 1:
                    raise
                if isinstance(error, TooSlowError):
                    self._too_slow = len(ra)
        if answer is not None:
            advance(len(ra))
            return [answer]
        half = len(ra) // 2
        answers = self._fetch(adql, radius, ra[:half], dec[:half], advance)
        # Recorded only once halving has helped, or an outage would shrink every later run's chunks.
        was_split.touch()
        return answers + self._fetch(adql, radius, ra[half:], dec[half:], advance)

    def around(self, cones: Cones) -> LocalReference:
        """A local catalogue that holds every row in the cones, once each and sorted by position."""
        steps = np.ceil(np.log(cones.radius / _SMALLEST_RADIUS) / np.log(_RADIUS_STEP))
        ra_column, dec_column = map(_column, self.positions.columns)
        answers = []
        with self._progress(f"Asking {self._client.name}", len(cones)) as advance:
            for step in np.unique(steps):
                radius = f"{(_SMALLEST_RADIUS * _RADIUS_STEP**step + 0.01) / 3600:.8f}"
                adql = self._preset.query.format(
                    columns=self._selection,
                    table=self._preset.table,
                    ra=ra_column,
                    dec=dec_column,
                    radius=radius,
                )
                rows = np.flatnonzero(steps == step)
                for start in range(0, len(rows), self._chunk_rows):
                    chunk = rows[start : start + self._chunk_rows]
                    answers += self._fetch(adql, radius, cones.ra[chunk], cones.dec[chunk], advance)
        filled = [answer for answer in answers if len(answer)] or [self._empty]
        table = pa.concat_tables(filled, promote_options="permissive")
        ra, dec = self.positions.read(table)
        table = table.take(from_numpy(np.unique(ra + 1j * dec, return_index=True)[1]))
        return LocalReference(open_catalogue(table), self.positions, self.name, self._progress)
