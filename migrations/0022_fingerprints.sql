-- The rows of `galaxies` are the one truth. Their arrays now lie in the user's cache folder.
DROP TRIGGER galaxy_added;
DROP TRIGGER galaxy_deleted;
DROP TRIGGER galaxy_changed;
DROP TRIGGER galaxy_moved;
DROP TABLE galaxy_blocks;

-- What each sky cell (`healpix >> 42`) holds. A registered survey's cells have only their number.
CREATE TEMP TABLE earlier_cells AS SELECT survey, cell FROM survey_cells;
DROP TABLE survey_cells;
CREATE TABLE survey_cells (
    survey TEXT NOT NULL REFERENCES surveys (name),
    cell INTEGER NOT NULL,
    n_galaxies INTEGER,
    -- A JSON list of the columns that have a value here.
    columns TEXT,
    -- A hash of the galaxies' own measurements.
    digest TEXT,
    -- A hash of those and of what was derived from them, which names the cached arrays.
    block TEXT,
    PRIMARY KEY (survey, cell)
) WITHOUT ROWID;
INSERT INTO survey_cells (survey, cell) SELECT * FROM earlier_cells;
DROP TABLE earlier_cells;

-- The cells whose rows have changed since astroclust last read them, whoever wrote them.
CREATE TABLE changed_cells (
    survey TEXT NOT NULL,
    cell INTEGER NOT NULL,
    PRIMARY KEY (survey, cell)
) WITHOUT ROWID;
INSERT INTO changed_cells
SELECT survey, healpix >> 42 FROM galaxies UNION SELECT survey, cell FROM survey_cells;

-- REPLACE deletes a row of the same id, perhaps in another cell, without running the last trigger.
CREATE TRIGGER galaxy_added BEFORE INSERT ON galaxies BEGIN
    INSERT INTO changed_cells
    SELECT new.survey, new.healpix >> 42
    UNION ALL SELECT survey, healpix >> 42 FROM galaxies WHERE id = new.id AND survey = new.survey
    ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER galaxy_changed AFTER UPDATE ON galaxies BEGIN
    INSERT INTO changed_cells VALUES (old.survey, old.healpix >> 42) ON CONFLICT DO NOTHING;
    INSERT INTO changed_cells VALUES (new.survey, new.healpix >> 42) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER galaxy_deleted AFTER DELETE ON galaxies BEGIN
    INSERT INTO changed_cells VALUES (old.survey, old.healpix >> 42) ON CONFLICT DO NOTHING;
END;

-- JSON: what a run or a model rests on. See catalog/staleness.py.
ALTER TABLE runs ADD COLUMN fingerprint TEXT NOT NULL DEFAULT '{}';
ALTER TABLE models ADD COLUMN fingerprint TEXT NOT NULL DEFAULT '{}';

-- Earlier runs and models get the parts that can still be told.
CREATE TEMP TABLE earlier_surveys AS
SELECT name, json_object(
    'galaxies', revision, 'filters', filters, 'columns', json(columns),
    'maps', (SELECT group_concat(sha256 || options) FROM (
        SELECT sha256, options, max(id) FROM imports
        WHERE survey = surveys.name AND kind IN ('footprint', 'depth') AND removed_at IS NULL
        GROUP BY kind))
) AS fingerprint
FROM surveys;
UPDATE runs SET fingerprint = json_set(
    (SELECT fingerprint FROM earlier_surveys WHERE name = survey), '$.galaxies', survey_revision);
UPDATE models SET fingerprint = json_set(
    (SELECT fingerprint FROM earlier_surveys WHERE name = survey),
    '$.last_import', (SELECT max(id) FROM imports WHERE created_at <= models.created_at));
UPDATE models SET fingerprint = json_set(fingerprint, '$.galaxies', '')
WHERE EXISTS (SELECT 1 FROM imports WHERE survey = models.survey AND kind = 'galaxies'
    AND rows_updated AND removed_at IS NULL AND created_at > models.created_at);
DROP TABLE earlier_surveys;
DELETE FROM survey_cache;
