-- A removed import keeps its row, so that runs can still name what they rested on.
ALTER TABLE imports ADD COLUMN removed_at TEXT;
-- Set when an import that the model may have been trained on is removed. New runs pass it over.
ALTER TABLE models ADD COLUMN withdrawn_at TEXT;

-- The import that gave the galaxy's own z_spec or cz; NULL while that is `import_id`.
ALTER TABLE galaxies ADD COLUMN redshift_import_id INTEGER;
-- The redshift from the galaxy's own file, while a later spectrum stands in z_spec.
ALTER TABLE galaxies ADD COLUMN own_z_spec REAL;
ALTER TABLE galaxies ADD COLUMN own_z_spec_err REAL;

-- Rows as they were before the import `replaced_by` changed them. Removing it puts them back.
CREATE TABLE replaced_galaxies AS SELECT 0 AS replaced_by, * FROM galaxies WHERE 0;
CREATE UNIQUE INDEX replaced_galaxies_by_import ON replaced_galaxies (replaced_by, id);
CREATE TABLE replaced_candidates AS SELECT 0 AS replaced_by, * FROM candidates WHERE 0;
CREATE UNIQUE INDEX replaced_candidates_by_import ON replaced_candidates (replaced_by, id);

-- Each import now keeps all its spectra, also those that another import has.
CREATE TABLE spectra_by_import (
    id INTEGER PRIMARY KEY,
    healpix INTEGER NOT NULL,
    ra REAL NOT NULL,
    dec REAL NOT NULL,
    z_spec REAL NOT NULL,
    z_spec_err REAL,
    import_id INTEGER NOT NULL REFERENCES imports (id),
    UNIQUE (healpix, z_spec, import_id)
);
INSERT INTO spectra_by_import SELECT * FROM spectra;
DROP TABLE spectra;
-- Without this, a user's own view on `spectra` would stop the renaming.
PRAGMA legacy_alter_table = ON;
ALTER TABLE spectra_by_import RENAME TO spectra;
PRAGMA legacy_alter_table = OFF;

-- Until now a spectrum was left out if an earlier import had it. Such an import needs those.
ALTER TABLE imports ADD COLUMN shares_spectra INTEGER NOT NULL DEFAULT 0;
UPDATE imports SET shares_spectra = 1 WHERE kind = 'spectra' AND rows_read > rows_added;
