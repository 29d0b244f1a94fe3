-- Where a search could have found a cluster, and to which redshift. `pixel` is nested, of NSIDE
-- 1024. `covered` has a bit for each of its 64 sub-pixels, as hexadecimal text.
CREATE TABLE searched_sky (
    run_id INTEGER NOT NULL REFERENCES injection_sets (run_id) ON DELETE CASCADE,
    pixel INTEGER NOT NULL,
    covered TEXT NOT NULL,
    z_complete REAL,
    PRIMARY KEY (run_id, pixel)
) WITHOUT ROWID;

-- For a search: its confirmed detections near each injected richness and redshift.
ALTER TABLE completeness ADD COLUMN n_detected INTEGER;
ALTER TABLE completeness ADD COLUMN purity REAL;
