-- A copy of each cell's galaxies as arrays, which a run reads far faster than rows. `galaxies` is
-- the record: the triggers drop the block of a cell that changes, and a cell that has no block is
-- read from its rows. A cell is `healpix >> 42`.
CREATE TABLE galaxy_blocks (
    survey TEXT NOT NULL,
    cell INTEGER NOT NULL,
    -- A JSON list of the columns in `numbers`.
    names TEXT NOT NULL,
    -- Little-endian 64-bit integers; then 64-bit floats, a column after another; then a JSON list.
    healpix BLOB NOT NULL,
    numbers BLOB NOT NULL,
    ids TEXT NOT NULL,
    PRIMARY KEY (survey, cell)
);

CREATE TRIGGER galaxy_added AFTER INSERT ON galaxies BEGIN
    DELETE FROM galaxy_blocks WHERE survey = new.survey AND cell = new.healpix >> 42;
END;

CREATE TRIGGER galaxy_deleted AFTER DELETE ON galaxies BEGIN
    DELETE FROM galaxy_blocks WHERE survey = old.survey AND cell = old.healpix >> 42;
END;

-- Matching a spectrum to a galaxy changes only its redshift, which most blocks do not hold.
CREATE TRIGGER galaxy_changed AFTER UPDATE ON galaxies BEGIN
    DELETE FROM galaxy_blocks WHERE survey = old.survey AND cell = old.healpix >> 42
        AND (new.spectrum_id IS old.spectrum_id OR new.import_id != old.import_id
             OR instr(names, '"spectrum_id"'));
END;

CREATE TRIGGER galaxy_moved AFTER UPDATE OF survey, healpix ON galaxies BEGIN
    DELETE FROM galaxy_blocks WHERE survey = new.survey AND cell = new.healpix >> 42;
END;
