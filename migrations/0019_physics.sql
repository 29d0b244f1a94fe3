-- The choices of `astroclust physics`, which hold for every run of the catalog.
CREATE TABLE physics_settings (
    name TEXT PRIMARY KEY,
    value NOT NULL
) WITHOUT ROWID;

-- A candidate's z_known with the scale of the sky there, in a run's cosmology. SQL cannot work
-- that out, and needs it wherever z_known becomes z_best.
CREATE TABLE known_redshifts (
    run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    z REAL NOT NULL,
    kpc_per_arcmin REAL,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;

-- The galaxy at each result's optical centre. Remade whenever the centre or the members change.
CREATE TABLE centrals (
    run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    central_id TEXT NOT NULL,
    central_probability REAL,
    central_mag REAL,
    central_z_spec REAL,
    magnitude_gap REAL,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;
