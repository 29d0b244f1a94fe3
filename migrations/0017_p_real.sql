ALTER TABLE detections ADD COLUMN p_real REAL;
ALTER TABLE peaks ADD COLUMN p_real REAL;

-- The list's fitted share of false candidates, or why p_real is NULL.
ALTER TABLE calibrations ADD COLUMN false_share REAL;
ALTER TABLE calibrations ADD COLUMN false_share_err REAL;
ALTER TABLE calibrations ADD COLUMN p_real_note TEXT;

-- What the user gave: the purity of the list, and that wanted of the confirmed catalog.
ALTER TABLE runs ADD COLUMN prior_purity REAL;
ALTER TABLE runs ADD COLUMN wanted_purity REAL;

CREATE TABLE injection_sets (
    run_id INTEGER PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    n_injections INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    color_model TEXT NOT NULL,
    color_model_hash TEXT NOT NULL,
    miscentered_share REAL NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);

CREATE TABLE injections (
    run_id INTEGER NOT NULL REFERENCES injection_sets (run_id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    ra REAL NOT NULL,
    dec REAL NOT NULL,
    position_err_arcsec REAL,
    depth_mag REAL,
    z_true REAL NOT NULL,
    richness_true REAL NOT NULL,
    score REAL,
    z_phot REAL,
    richness REAL,
    density_500kpc REAL,
    density_1arcmin REAL,
    p_false REAL,
    confirmed INTEGER,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;

CREATE TABLE completeness (
    run_id INTEGER NOT NULL REFERENCES injection_sets (run_id) ON DELETE CASCADE,
    z_true REAL NOT NULL,
    richness_true REAL NOT NULL,
    n_injected INTEGER NOT NULL,
    completeness REAL NOT NULL,
    completeness_err REAL NOT NULL,
    recovered REAL,
    z_bias REAL,
    z_scatter REAL,
    ln_richness_bias REAL,
    ln_richness_scatter REAL,
    PRIMARY KEY (run_id, z_true, richness_true)
) WITHOUT ROWID;
