-- Imported footprints and depth maps, a row for each tile (nested HEALPix order 5) that they reach.
CREATE TABLE sky_maps (
    import_id INTEGER NOT NULL REFERENCES imports (id),
    tile INTEGER NOT NULL,
    -- Half-open ranges of the nested HEALPix index of order 29, as pairs of little-endian int64.
    ranges BLOB NOT NULL,
    -- A little-endian float32 for each range: the covered share, or the 10-sigma depth in mag.
    levels BLOB NOT NULL,
    PRIMARY KEY (import_id, tile)
);
