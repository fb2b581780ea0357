"""A small TAP service on loopback, which misbehaves on request."""

import email
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree

from agnz.crossmatch.simulate import unit_vectors


def votable(table, *, after=None):
    file = io.BytesIO()
    table.write(file, format="votable", tabledata_format="binary2")
    text = file.getvalue().decode().replace("<TABLE", '<INFO name="QUERY_STATUS" value="OK"/><TABLE', 1)
    closing = f'<INFO name="QUERY_STATUS" value="{after}">stopped</INFO>' if after else ""
    return text.replace("</TABLE>", f"</TABLE>{closing}").encode()


REFUSAL = (
    b'<VOTABLE version="1.3"><RESOURCE type="results">'
    b'<INFO name="QUERY_STATUS" value="ERROR">uploads are off</INFO></RESOURCE></VOTABLE>'
)
JOB = """<uws:job xmlns:uws="http://www.ivoa.net/xml/UWS/v1.0" xmlns:xlink="http://www.w3.org/1999/xlink">
<uws:jobId>1</uws:jobId><uws:phase>{phase}</uws:phase>
<uws:results><uws:result id="result" xlink:href="{address}/results/result"/></uws:results>
<uws:errorSummary type="fatal"><uws:message>{error}</uws:message></uws:errorSummary></uws:job>"""
JOB_ENDS = {
    None: ("COMPLETED", ""),
    "stall": ("EXECUTING", ""),
    "aborted": ("ABORTED", ""),
    "out of time": ("ERROR", "Query timed out"),
    "refusal": ("ERROR", "the disk is full"),
}


class StandIn(ThreadingHTTPServer):
    """Each upload takes the next of `faults` (None is a good answer). Past `row_limit`, it overflows.

    An upload of over `patience` positions gets the fault `when_slow`. `jobs` holds those not yet deleted.
    """

    def __init__(self, columns, *, name="sim.wise", positions=("ra", "dec")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/tap"
        self.table, self.name = Table(columns), name
        self.tree = KDTree(unit_vectors(*(columns[name] for name in positions)))
        self.faults, self.row_limit = [], np.inf
        self.patience, self.when_slow, self.takes_jobs, self.jobs = np.inf, "stall", True, {}
        self.paths = []
        self.queries, self.uploads, self.bodies = [], [], []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _form(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        if "multipart" not in self.headers["Content-Type"]:
            return {name: value.encode() for name, value in parse_qsl(body.decode())}
        message = email.message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body
        )
        parts = message.get_payload()
        return {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts}

    def _reply(self, body, status=200, *, length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        server, form = self.server, self._form()
        server.paths.append(self.path)
        if self.path == "/tap/sync":
            self._answer(form)
        elif self.path == "/tap/async" and server.takes_jobs:
            address = f"/tap/async/{len(server.paths)}"
            server.jobs[address] = {"form": form, "phase": "PENDING"}
            self._reply(b"", 303, Location=address)
        elif job := server.jobs.get(self.path.removesuffix("/phase")):
            is_slow = len(self._upload(job["form"])) > server.patience
            job["phase"], job["error"] = JOB_ENDS[server.when_slow if is_slow else None]
            self._reply(b"")
        else:
            self._reply(b"<html>Not found</html>", 404)

    def do_GET(self):
        address = self.path.partition("?")[0]
        job = self.server.jobs[address.removesuffix("/results/result")]
        if address.endswith("result"):
            self._answer(job["form"])
        else:
            self._reply(JOB.format(phase=job["phase"], address=address, error=job.get("error")).encode())

    def do_DELETE(self):
        del self.server.jobs[self.path]
        self._reply(b"")

    def _upload(self, form):
        if "positions" in form:
            return Table.read(io.BytesIO(form["positions"]), format="votable")
        cones = re.findall(r"Q3C_RADIAL_QUERY\(ra, dec, ([\d.]+), ([-\d.]+),", form["QUERY"].decode())
        return Table(np.array(cones, float), names=["cone_ra", "cone_dec"])

    def _answer(self, form):
        server, query = self.server, form["QUERY"].decode()
        server.queries.append(query)
        if "TAP_SCHEMA" in query:
            return self._reply(votable(Table({"table_name": ["tap_schema.tables", server.name]})))
        if f"FROM {server.name}" not in query:
            return self._reply(REFUSAL, 400)
        if "TOP 1" in query:
            return self._reply(votable(server.table[:1]))

        upload = self._upload(form)
        server.uploads.append(upload)
        chord = 2 * np.sin(np.radians(float(re.search(r", (0\.\d+)\)", query)[1])) / 2)
        found = server.tree.query_ball_point(unit_vectors(upload["cone_ra"], upload["cone_dec"]), chord)
        rows = server.table[np.concatenate([[], *found]).astype(int)]
        if names := re.findall(r"t\.(\w+)", query.partition(" FROM ")[0]):
            rows = rows[names]
        if len(rows) > server.row_limit:
            return self._reply(votable(rows[: server.row_limit], after="OVERFLOW"))
        if len(upload) > server.patience:
            return self._misbehave(server.when_slow, rows)
        return self._misbehave(server.faults.pop(0) if server.faults else None, rows)

    def _misbehave(self, fault, rows):
        body = votable(rows)
        match fault:
            case None:
                self._reply(body)
            case 429:
                self._reply(b"", 429, Retry_After=7)
            case (status, text):
                self._reply(text, status)
            case int():
                self._reply(b"<html>Trouble</html>", fault)
            case "empty":
                self._reply(b"")
            case "page":
                self._reply(b"<html><body>Down for maintenance</body></html>")
            case "half a document":
                self._reply(body[: len(body) * 3 // 4])
            case "dropped connection":
                self._reply(body[: len(body) // 2], length=len(body))
            case "late error":
                self._reply(votable(rows[: len(rows) // 2], after="ERROR"))
            case "refusal":
                self._reply(REFUSAL, 400)
            case "stall":
                self.server.closing.wait()
            case "trickle":
                self._reply(b" ", length=10**6)
                try:
                    while not self.server.closing.wait(0.05):
                        self.wfile.write(b" ")
                except OSError:
                    pass
