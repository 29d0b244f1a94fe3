"""Loopback stand-ins for SkyServer, the Stripe 82 server, VizieR, Data Lab and MAST.

SQL is run by SQLite on tables with the archives' own names, so a wrong column or constraint
fails or gives other rows, as it would there.
"""

import json
import re
import sqlite3
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import asin, cos, degrees, radians, sin, sqrt
from urllib.parse import parse_qs, urlsplit
from xml.sax.saxutils import escape, quoteattr

import numpy as np

PATHS = {
    "/dr18/SkyServerWS/SearchTools/SqlSearch": "sdss",
    "/dr18/en/tools/search/x_results.aspx": "sdss",
    "/stripe82/en/tools/search/x_sql.asp": "stripe82",
    "/viz-bin/votable": "vizier",
    "/tap/sync": "datalab",
    "/vo-tap/api/v0.1/ps1dr2/sync": "mast",
}
RATE_LIMIT = "ERROR: Maximum 60 queries allowed per minute. Rejected query: SELECT"
BINNED1 = 0x10000000
FIRST_COADD_ID = 8647474690312306689
FIRST_SDSS_ID = 1237652943176138869
FIRST_LEGACY_ID = 10995128657707009
FIRST_PS1_ID = 108000000000000001
FIRST_SPECTRUM_ID = 2**63 + 12345


@dataclass(frozen=True)
class Reply:
    body: str | bytes
    status: int = 200
    delay: float = 0.0
    #: Bytes promised but never sent.
    short_by: int = 0
    #: Where a redirect points.
    location: str = ""


@dataclass(frozen=True)
class Request:
    service: str
    query: str
    time: float


def distance_deg(ra1, dec1, ra2, dec2):
    lon, lat1, lat2 = radians(ra1 - ra2), radians(dec1), radians(dec2)
    haversine = sin((lat1 - lat2) / 2) ** 2 + cos(lat1) * cos(lat2) * sin(lon / 2) ** 2
    return degrees(2 * asin(min(1, sqrt(haversine))))


def _contains(point, circle):
    *center, radius = json.loads(circle)
    assert radius <= 0.25
    return distance_deg(*json.loads(point), *center) <= radius


def info(name, value, text=""):
    return f"<INFO name={quoteattr(name)} value={quoteattr(value)}>{escape(text)}</INFO>"


def votable(inside):
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<VOTABLE version="1.2">'
    return f'{head}<RESOURCE type="results">{inside}</RESOURCE></VOTABLE>'


def table_xml(name, names, rows, units):
    fields = ""
    for index, column in enumerate(names):
        example = next((row[index] for row in rows if row[index] is not None), 0.0)
        kind = {str: 'char" arraysize="*', int: "long", float: "double"}[type(example)]
        unit = f' unit="{units[column]}"' if column in units else ""
        fields += f'<FIELD name={quoteattr(column)} datatype="{kind}"{unit}/>'
    cells = (
        "</TD><TD>".join("" if v is None else escape(v) if type(v) is str else str(v) for v in row)
        for row in rows
    )
    data = "".join(f"<TR><TD>{row}</TD></TR>\n" for row in cells)
    return f'<TABLE name="{name}">{fields}<DATA><TABLEDATA>{data}</TABLEDATA></DATA></TABLE>'


class Archives(ThreadingHTTPServer):
    """All the services on one port, so that the two of SDSS share a host as they really do."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {f"ASTROCLUST_{name.upper()}_URL": self.url for name in PATHS.values()}
        self.requests = []
        self.latency = 0.0
        #: By service: called with the query; a Reply replaces the true answer.
        self.faults = {}
        #: By service: the rows at which it overflows.
        self.caps = {}
        #: By service: the rows at which it stops without a sign.
        self.silent_caps = {}
        #: How TAP replies declare their integers.
        self.integer_type = "long"
        #: VizieR's tables by id: (columns, units). `_RAJ2000` and `_DEJ2000` must be asked for.
        self.vizier = {}
        self.most_in_flight = dict.fromkeys(PATHS.values(), 0)
        self.in_flight = dict.fromkeys(PATHS.values(), 0)
        self.lock = threading.Lock()
        self.databases = {}
        for service in ("sdss", "stripe82", "datalab", "mast"):
            self.databases[service] = sqlite3.connect(":memory:", check_same_thread=False)
        datalab = self.databases["datalab"]
        for schema in ("ls_dr9", "ls_dr10", "des_dr2", "desi_dr1"):
            datalab.execute(f"ATTACH ':memory:' AS {schema}")
        mast = self.databases["mast"]
        mast.execute("ATTACH ':memory:' AS dbo")
        mast.create_function("POINT", 3, lambda frame, *numbers: json.dumps(numbers))
        mast.create_function("CIRCLE", 4, lambda frame, *numbers: json.dumps(numbers))
        mast.create_function("CONTAINS", 2, _contains)
        load_desi(self, {"ra": [], "dec": [], "z_spec": []})
        datalab.create_function(
            "q3c_radial_query", 5, lambda *a: "t" if distance_deg(*a[:4]) <= a[4] else "f"
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        with self.lock:
            for database in self.databases.values():
                database.close()

    def asked(self, service=None):
        return [r.query for r in self.requests if service in (None, r.service)]

    def fail(self, service, reply, times=10**9):
        left = iter(range(times))
        self.faults[service] = lambda query: None if next(left, None) is None else reply

    def load(self, service, table, columns):
        database, names = self.databases[service], list(columns)
        arrays = np.broadcast_arrays(*(np.asarray(v) for v in columns.values()))
        database.execute(f"DROP TABLE IF EXISTS {table}")
        database.execute(f"CREATE TABLE {table} ({', '.join(names)})")
        marks = ", ".join("?" * len(names))
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        key = "ra" if "ra" in names else names[0]
        database.execute(f"CREATE INDEX {table}_{key} ON {table.split('.')[-1]} ({key})")

    def change(self, service, sql, *values):
        self.databases[service].execute(sql, values)

    def _select(self, service, sql, most):
        most = min(most, self.silent_caps.get(service, most))
        with self.lock, closing(self.databases[service].execute(f"{sql} LIMIT {most}")) as cursor:
            return [name for name, *_ in cursor.description], cursor.fetchall()

    def skyserver(self, service, form):
        match = re.fullmatch(r"SELECT (?:TOP (\d+) )?([^;]*)", form["cmd"], re.I | re.S)
        top = int(match[1] or 100_000) if match else 0
        if not match or top > 100_000 or re.search(r"\b(LIMIT|UNION|WITH)\b", match[2], re.I):
            return Reply("#Table1\nerror_message\nerror: the query is refused\n")
        assert form["format"] == "csv"
        try:
            names, rows = self._select(service, f"SELECT {match[2]}", top)
        except sqlite3.Error as error:
            if service == "stripe82":
                return Reply(f"\nERROR\n\nSQL returned the following error: {error}\n")
            return Reply(json.dumps({"ErrorCode": 500, "ErrorMessage": str(error)}), 500)
        lines = [",".join("" if v is None else str(v) for v in row) for row in [names, *rows]]
        if service == "sdss":
            return Reply("\n".join(["#Table1", *lines[: 1 + self.caps.get(service, top)], ""]))
        if len(rows) > self.caps.get(service, top):
            return Reply("\n".join([*lines[:5], "<p>Response Buffer Limit Exceeded</p>"]))
        return Reply("\n".join([*lines, ""]) if rows else "No objects have been found")

    def tap(self, service, form):
        assert (form["REQUEST"], form["LANG"]) == ("doQuery", "ADQL")
        query, most = form["QUERY"], int(form["MAXREC"])
        try:
            if "q3c" in query and not re.search(r"q3c_radial_query\([^)]*\) = 't'", query):
                raise sqlite3.Error("syntax error")
            names, rows = self._select(service, query, most)
        except sqlite3.Error as error:
            return Reply(votable(info("QUERY_STATUS", "ERROR", str(error))))
        cap = self.caps.get(service, most)
        table = table_xml("result", names, rows[:cap], {"ra": "Degrees", "dec": "Degrees"})
        table = table.replace('datatype="long"', f'datatype="{self.integer_type}"')
        overflow = info("QUERY_STATUS", "OVERFLOW") * (len(rows) > cap)
        return Reply(votable(info("QUERY_STATUS", "OK") + table + overflow))

    def vizier_reply(self, body):
        form = dict(line.partition("=")[::2] for line in body.split("\n"))
        source, most = form["-source"], form.get("-out.max", "50")
        most = self.caps.get("vizier", 10**9 if most == "unlimited" else int(most))
        ids = [name for name in self.vizier if f"{name}/".startswith(f"{source}/")]
        if not ids:
            return Reply(votable(info("Error", f"Table or Catalog not found: {source}")))
        inside = ""
        for name in ids:
            columns, units = self.vizier[name]
            rows = [dict(zip(columns, r, strict=True)) for r in zip(*columns.values(), strict=True)]
            if "-c" in form:
                center = map(float, re.fullmatch(r"([\d.]+)([+-][\d.]+)", form["-c"]).groups())
                center, radius = tuple(center), float(form["-c.rm"]) / 60
                rows = [
                    r for r in rows if distance_deg(r["_RAJ2000"], r["_DEJ2000"], *center) <= radius
                ]
            for column in form.keys() & columns.keys():
                rows = [r for r in rows if r[column] > float(form[column].removeprefix(">"))]
            asked = f"{form.get('-out', '')},{form.get('-out.add', '')}".split(",")
            names = [c for c in columns if c in asked or ("-out.all" in form and c[0] != "_")]
            if rows:
                inside += table_xml(
                    name, names, [[r[c] for c in names] for r in rows[:most]], units
                )
                inside += info("QUERY_STATUS", "OVERFLOW") * (len(rows) > most)
        return Reply(votable(inside))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._serve(urlsplit(self.path).query)

    def do_POST(self):
        self._serve(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def _serve(self, text):
        server, service = self.server, PATHS.get(urlsplit(self.path).path)
        if service is None:
            self.send_error(404)
            return
        start = time.monotonic()
        form = {key: values[0] for key, values in parse_qs(text).items()}
        query = text if service == "vizier" else form.get("cmd") or form["QUERY"]
        with server.lock:
            server.requests.append(Request(service, query, start))
            server.in_flight[service] += 1
            busiest = max(server.most_in_flight[service], server.in_flight[service])
            server.most_in_flight[service] = busiest
        reply = server.faults.get(service, lambda query: None)(query)
        if reply is None and service == "vizier":
            reply = server.vizier_reply(text)
        elif reply is None:
            answer = server.tap if service in ("datalab", "mast") else server.skyserver
            reply = answer(service, form)
        time.sleep(server.latency + reply.delay)
        with server.lock:
            server.in_flight[service] -= 1
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        with suppress(ConnectionError):
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(body) + reply.short_by))
            if reply.location:
                self.send_header("Location", reply.location)
            self.end_headers()
            self.wfile.write(body)


def plain_galaxies(ra, dec, rng):
    """Galaxies that pass every cut, under astroclust's column names."""
    r = rng.uniform(18, 23, len(ra))
    columns = {"ra": ra, "dec": dec, "z_phot": rng.uniform(0.1, 0.8, len(ra)).round(5)}
    for band, color in zip("ugriz", (2.0, 1.0, 0.0, -0.4, -0.7), strict=True):
        columns[f"mag_{band}"] = (r + color + rng.normal(0, 0.1, len(ra))).round(5)
        columns[f"mag_{band}_err"] = rng.uniform(0.01, 0.2, len(ra)).round(5)
    for band, color in (("w1", -0.5), ("w2", 0.0)):
        columns |= {
            f"mag_{band}": columns["mag_z"] + color,
            f"mag_{band}_err": columns["mag_z_err"],
        }
    return columns | {"z_phot_err": 0.03 * np.ones(len(ra))}


def load_desi(archives, spectra, **changes):
    """Some of DESI's ids are negative."""
    held = {"targetid": np.arange(len(spectra["ra"])) - 3, "z": spectra["z_spec"], "zerr": 5e-5}
    held |= {"mean_fiber_ra": spectra["ra"], "mean_fiber_dec": spectra["dec"], "zwarn": 0}
    held |= {"spectype": "GALAXY", "zcat_primary": "t", "coadd_fiberstatus": 0}
    held |= {"deltachi2": 100.0, "program": "dark"}
    archives.load("datalab", "desi_dr1.zpix", held | changes)


def load_surveys(archives, galaxies, spectra, surveys=("s82", "sdss", "legacy", "des")):
    """Hold the same galaxies in each survey's own form. Row n has the survey's first id plus n."""
    number, place = np.arange(len(galaxies["ra"])), {k: galaxies[k] for k in ("ra", "dec")}
    sdss = {"flags_r": BINNED1, "extinction_i": 0.05, **place}
    for band in "ugriz":
        sdss[f"dered_{band}"] = np.nan_to_num(galaxies[f"mag_{band}"], nan=-9999.1)
        sdss[f"err_{band}"] = np.nan_to_num(galaxies[f"mag_{band}_err"], nan=-9999)
    z, z_err = galaxies["z_phot"], galaxies["z_phot_err"]
    if "s82" in surveys:
        run = np.where(number % 2, 106, 206)
        archives.load("stripe82", "Galaxy", {"objID": FIRST_COADD_ID + number, "run": run, **sdss})
    if "sdss" in surveys:
        ids = {"objID": FIRST_SDSS_ID + number}
        archives.load("sdss", "Galaxy", ids | sdss | {"cModelMag_i": sdss["dered_i"] - 0.05})
        archives.load("sdss", "Photoz", ids | {"z": z, "zErr": z_err})
    ids = {"ls_id": FIRST_LEGACY_ID + number}
    # Another survey's position of a galaxy is never quite the same.
    tractor = ids | place | {"dec": place["dec"] + 0.2 / 3600, "type": "DEV "}
    if "legacy" in surveys:
        tractor |= {"brick_primary": 1, "maskbits": 0, "ebv": 0.03}
        for band in (*"griz", "w1", "w2"):
            # Galaxies that were made without W1 and W2 have no flux there.
            mag = galaxies.get(f"mag_{band}", np.full(len(number), np.nan))
            flux = 0.9 * 10 ** (0.4 * (22.5 - mag))
            weight = (1.0857 / (flux * galaxies.get(f"mag_{band}_err", np.nan))) ** 2
            tractor |= {f"flux_{band}": flux, f"flux_ivar_{band}": weight}
            tractor[f"mw_transmission_{band}"] = 0.9
    north = tractor["dec"] > 32.375
    archives.load("datalab", "ls_dr10.tractor", tractor | {"release": np.where(north, 9011, 10000)})
    photoz = ids | {"z_phot_median": z, "z_phot_std": z_err}
    for table, rows in (("ls_dr10.photo_z", ~north), ("ls_dr9.photo_z", north)):
        with_i = {"z_phot_median_i": -99.0, "z_phot_std_i": -99.0} if "dr10" in table else {}
        archives.load("datalab", table, {name: v[rows] for name, v in photoz.items()} | with_i)
    if "ps1" in surveys:
        ps1 = {"objID": FIRST_PS1_ID + number, "raMean": place["ra"], "decMean": place["dec"]}
        for band, ours in zip("grizy", "grizz", strict=True):
            ps1[f"{band}ApMag"] = np.nan_to_num(galaxies[f"mag_{ours}"], nan=-999)
            ps1[f"{band}ApMagErr"] = np.nan_to_num(galaxies[f"mag_{ours}_err"], nan=-999)
        ps1 |= {"iKronMag": ps1["iApMag"] - 0.1, "iPSFMag": ps1["iApMag"] + 0.4}
        archives.load(
            "mast",
            "dbo.StackObjectView",
            ps1 | {"nDetections": 0, "nStackDetections": 5, "primaryDetection": 1},
        )
    if "des" in surveys:
        des = {"coadd_object_id": number + 1, **place, "extended_class_coadd": 3}
        for band, ours in zip("grizy", "grizz", strict=True):
            des[f"mag_auto_{band}_dered"] = galaxies[f"mag_{ours}"]
            des[f"magerr_auto_{band}"] = galaxies[f"mag_{ours}_err"]
        archives.load("datalab", "des_dr2.main", des | {"flags_i": 0, "imaflags_iso_i": 0})
    ids = np.array([str(FIRST_SPECTRUM_ID + n) for n in range(len(spectra["ra"]))], str)
    held = {"specObjID": ids, "ra": spectra["ra"], "dec": spectra["dec"], "z": spectra["z_spec"]}
    # Spectra from before BOSS have no fit without quasar templates.
    held |= {"z_noqso": 0.0, "zErr_noqso": 0.0, "zWarning_noqso": 0, "class_noqso": ""}
    held["sourceType"] = "GALAXY"
    archives.load("sdss", "SpecObj", held | {"zErr": 1e-4, "zWarning": 0, "class": "GALAXY"})
