"""Images: imported, fetched from a loopback server, and drawn under the marks."""

import base64
import html
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from PIL import Image

import astroclust
from astroclust.sky import geometry
from image_tools import blob, centroid, small_catalog, wcs_at
from server_tools import Server


def layers(figure):
    return {artist.get_gid(): artist for artist in figure.axes[0].get_children()}


def galaxy_in_picture(figure):
    """The brightest thing's place, in the axes' arcmin."""
    picture = layers(figure)["image"]
    left, right, bottom, top = picture.get_extent()
    x, y = centroid(picture.get_array())
    return np.array([left + x * (right - left), top + y * (bottom - top)])


def middle_of(contours):
    return np.nanmedian(contours.get_xydata(), axis=0)


@pytest.mark.parametrize(
    ("ra", "dec", "turn", "flip", "frame", "arcsec"),
    [
        (150.0, 2.0, 0, False, "icrs", 1.0),
        (359.999, -0.1, 37, False, "icrs", 1.0),
        (0.002, 80.0, -120, True, "icrs", 1.0),
        (210.0, -80.0, 0, False, "galactic", 1.0),
        (150.0, 2.0, 200, True, "icrs", 0.12),
    ],
)
def test_a_galaxy_in_an_image_lies_under_its_marker(tmp_path, ra, dec, turn, flip, frame, arcsec):
    db, galaxy = small_catalog(tmp_path, ra, dec)
    shape = (500, 600) if arcsec == 1 else (1500, 2100)
    wcs = wcs_at(*geometry.from_plane(0.7, -0.4, ra, dec), shape, arcsec, turn, flip, frame)
    fits.writeto(tmp_path / "o.fits", blob(wcs, shape, *galaxy, 2 / arcsec), wcs.to_header())
    stored = astroclust.import_image(tmp_path / "o.fits", kind="optical", db=db)
    assert stored["n_candidates"] == 1
    astroclust.import_image(tmp_path / "o.fits", kind="optical", db=db)
    assert len(astroclust.sql("SELECT id FROM images", db=db)) == 1

    figure = astroclust.panel("c", db=db)
    [marker] = layers(figure)["center"].get_offsets()
    assert np.hypot(*marker) > 0.9
    picture = layers(figure)["image"]
    shown_arcsec = 120 * picture.get_extent()[0] / len(picture.get_array())
    assert 60 * np.hypot(*(galaxy_in_picture(figure) - marker)) < 0.3 * max(arcsec, shown_arcsec)


def test_contours_find_photons_and_a_decrement_and_not_noise(tmp_path):
    db, galaxy = small_catalog(tmp_path, 0.002, 80.0)
    assert not {"image", "xray", "mask"} & layers(astroclust.panel("c", db=db)).keys()
    rng, shape = np.random.default_rng(1), (1300, 1300)
    wcs = wcs_at(0.002, 80.0, shape, 0.5, 70, True)
    counts = rng.poisson(0.001 + 0.05 * blob(wcs, shape, *galaxy, 40)).astype(np.int16)
    fits.writeto(tmp_path / "x.fits", counts, wcs.to_header())
    coarse = wcs_at(0.002, 80.0, (60, 60), 15, 10)
    noise = rng.normal(0, 0.03, (60, 60))
    noise[:25, :20] = np.nan
    sz = noise - blob(coarse, (60, 60), *galaxy, 3)
    fits.writeto(tmp_path / "sz.fits", sz[None, None], coarse.to_header())
    astroclust.import_image(tmp_path / "x.fits", kind="xray", db=db)
    astroclust.import_image(tmp_path / "sz.fits", kind="sz", db=db)
    figure = astroclust.panel("c", db=db)
    drawn = layers(figure)
    [marker] = drawn["center"].get_offsets()
    for kind in ("xray", "sz"):
        assert np.hypot(*(middle_of(drawn[kind]) - marker)) < 0.2
    assert "as a decrement" in figure.get_label()

    # The catalog has no galaxies in its south-west corner.
    masked = drawn["mask"].get_path().vertices
    assert (masked < -1).all() and len(masked) > 10

    fits.writeto(tmp_path / "flat.fits", np.ones((60, 60)), coarse.to_header())
    astroclust.import_image(tmp_path / "flat.fits", kind="xray", db=db)
    assert "xray" not in layers(astroclust.panel("c", db=db))


def test_files_that_are_no_images_are_refused(cli):
    header = wcs_at(10, 10, (50, 50), 1).to_header()
    fits.writeto(cli.folder / "good.fits", np.ones((50, 50)), header)
    fits.writeto(cli.folder / "bare.fits", np.ones((50, 50)))
    fits.writeto(cli.folder / "blank.fits", np.full((50, 50), np.nan), header)
    fits.writeto(cli.folder / "cube.fits", np.ones((3, 50, 50)), header)
    Table({"x": [1]}).write(cli.folder / "events.fits")
    (cli.folder / "cut.fits").write_bytes((cli.folder / "good.fits").read_bytes()[:9000])
    (cli.folder / "text.fits").write_text("hello")
    for name, message in {
        "bare": "no celestial WCS",
        "blank": "is blank",
        "cube": "has 3 planes",
        "events": "holds no image",
        "cut": "a whole FITS image",
        "text": "a whole FITS image",
        "absent": "no file",
    }.items():
        with pytest.raises(astroclust.AstroclustError, match=message):
            astroclust.import_image(cli.folder / f"{name}.fits", kind="xray", db=cli.db)
    assert not cli.db.exists()
    assert "50 by 50 pixels" in cli("import", "image", "cube.fits", "--kind", "optical").stdout
    cli("import", "image", "cube.fits", "--remove")
    assert cli.rows("SELECT * FROM image_tiles") == []


class Hips2Fits(BaseHTTPRequestHandler):
    """Draws the server's `galaxy`. The Legacy Surveys' map and eROSITA's are empty."""

    def do_GET(self):
        self.server.path = urlsplit(self.path).path
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.asked.append(query["hips"])
        shape = int(query["height"]), int(query["width"])
        arcsec = 3600 * float(query["fov"]) / shape[1]
        wcs = wcs_at(float(query["ra"]), float(query["dec"]), shape, arcsec)
        values = blob(wcs, shape, *self.server.galaxy, 3)
        is_empty = "Legacy" in query["hips"] or "erosita" in query["hips"]
        body = io.BytesIO()
        if query["format"] == "jpg":
            Image.fromarray(np.uint8(250 * values[::-1] * (not is_empty))).save(body, "JPEG")
        else:
            fits.writeto(body, values * (np.nan if is_empty else 1), wcs.to_header())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.damage(query, body.getvalue()))

    def log_message(self, *_):
        pass


@pytest.fixture
def hips2fits(cli, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hips2Fits) as server:
        server.asked, server.damage = [], lambda _, body: body
        server.galaxy = small_catalog(cli.folder, 359.999, 80.0)[1]
        address = f"http://127.0.0.1:{server.server_port}/hips2fits"
        cli.env["ASTROCLUST_HIPS2FITS_URL"] = address
        monkeypatch.setenv("ASTROCLUST_HIPS2FITS_URL", address)
        monkeypatch.delenv("ASTROCLUST_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("damage", [lambda body: body[:3000], lambda _: b"<html>No such map"])
def test_a_fetch_keeps_what_came_and_goes_on(cli, hips2fits, damage):
    hips2fits.damage = lambda query, body: damage(body) if "RASS" in query["hips"] else body
    with pytest.raises(astroclust.IncompleteFetchError, match="hips2fits") as caught:
        astroclust.fetch_images(retries=0, db=cli.db)
    assert caught.value.report["added"].tolist() == [1, 0]
    assert len(hips2fits.asked) == 4

    hips2fits.asked, hips2fits.damage = [], lambda _, body: body
    astroclust.fetch_images(db=cli.db)
    assert astroclust.fetch_images(db=cli.db)["stored_before"].tolist() == [1, 1]
    assert hips2fits.asked == ["ov-gso/P/RASS"]


def test_fetched_images_lie_under_the_marks(cli, hips2fits, monkeypatch):
    monkeypatch.setenv("ASTROCLUST_OFFLINE", "1")
    with pytest.raises(astroclust.IncompleteFetchError, match="ASTROCLUST_OFFLINE"):
        astroclust.fetch_images(db=cli.db)
    assert len(astroclust.fetch_images(dry_run=True, db=cli.db)) == 2
    assert hips2fits.asked == []

    assert [row["added"] for row in cli.json("fetch", "--images")] == [1, 1]
    figure = astroclust.panel("c", db=cli.db)
    [marker] = layers(figure)["center"].get_offsets()
    assert 60 * np.hypot(*(galaxy_in_picture(figure) - marker)) < 0.2
    assert np.hypot(*(middle_of(layers(figure)["xray"]) - marker)) < 0.2
    assert "PanSTARRS" in figure.get_label()

    with Server(cli) as server:
        sheet = server.request("GET", "/sheets/0-c.html", cookies={"astroclust_reviewer": "ann"})
    [jpeg] = re.findall('<image class="picture".*?;base64,(.*?)"', sheet.text)
    x, y = centroid(Image.open(io.BytesIO(base64.b64decode(jpeg))))
    [(side, at_x, at_y)] = re.findall(
        r'(?s)<svg class="marks" width="(\d+)".*?class="center" d="M([\d.]+) ([\d.]+)', sheet.text
    )
    assert [x * int(side), y * int(side)] == pytest.approx([float(at_x), float(at_y)], abs=1.5)
    assert 'class="xray"' in sheet.text
    # The outside links are read, never followed.
    links = [urlsplit(html.unescape(link)) for link in re.findall('href="(https:.*?)"', sheet.text)]
    assert [link.netloc + link.path for link in links] == [
        "www.legacysurvey.org/viewer",
        "skyserver.sdss.org/dr18/VisualTools/navi",
        "ned.ipac.caltech.edu/conesearch",
    ]
    legacy, skyserver, ned = (dict(parse_qsl(link.query)) for link in links)
    assert (legacy["ra"], legacy["dec"]) == (skyserver["ra"], skyserver["dec"])
    assert (legacy["mark"], ned["coordinates"]) == (
        "359.999000,80.000000",
        "359.999000d +80.000000d",
    )


@pytest.mark.parametrize("path", ["", "/mirror/cutouts"])
def test_a_bare_host_is_asked_at_the_path_of_the_service(cli, hips2fits, monkeypatch, path):
    address = f"http://127.0.0.1:{hips2fits.server_port}{path}"
    monkeypatch.setenv("ASTROCLUST_HIPS2FITS_URL", address)
    astroclust.fetch_images(xray_maps=(), db=cli.db)
    assert hips2fits.path == (path or "/hips-image-services/hips2fits")
