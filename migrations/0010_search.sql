-- A search is repeated on shuffled galaxies. That measures its false detections with no random
-- positions, so it has tables of its own.
CREATE TABLE shuffles (
    run_id INTEGER PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    n_detections INTEGER NOT NULL,
    area_deg2 REAL NOT NULL
);

CREATE TABLE shuffled_detections (
    run_id INTEGER NOT NULL REFERENCES shuffles (run_id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    ra REAL NOT NULL,
    dec REAL NOT NULL,
    score REAL,
    z_phot REAL,
    richness REAL,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;

-- Earlier searches stored these as a calibration. Those rows stay, as every released row does.
INSERT INTO shuffles
SELECT run_id, n_randoms, area_deg2
FROM calibrations JOIN runs ON runs.id = run_id
WHERE command = 'search';

INSERT INTO shuffled_detections
SELECT run_id, number, ra, dec, score, z_phot, richness
FROM randoms JOIN shuffles USING (run_id);
