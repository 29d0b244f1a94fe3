-- Images of the sky, for the sheets. No result depends on them.
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('optical', 'xray', 'sz')),
    -- The file's name, or the HiPS map.
    source TEXT NOT NULL,
    -- Whose cut-out this is; NULL for an imported file.
    candidate TEXT,
    -- The circle that holds the image.
    ra REAL NOT NULL,
    dec REAL NOT NULL,
    radius_arcmin REAL NOT NULL,
    pixel_arcsec REAL NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    -- A FITS header.
    wcs TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
);
CREATE INDEX images_by_candidate ON images (candidate);
CREATE INDEX images_by_dec ON images (dec);

-- The pixels, in squares, so that a sheet reads only its own part of a mosaic. A cut-out with no
-- tiles records that its map is empty there.
CREATE TABLE image_tiles (
    image_id INTEGER NOT NULL REFERENCES images (id) ON DELETE CASCADE,
    -- The first pixel, counted from 0.
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    -- JPEG for an optical image; else little-endian float32, compressed by zlib.
    pixels BLOB NOT NULL,
    PRIMARY KEY (image_id, x, y)
);
