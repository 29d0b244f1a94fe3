-- The redshift at which richness and members were counted, where that was held fixed.
ALTER TABLE detections ADD COLUMN z_richness REAL;
ALTER TABLE detections ADD COLUMN z_complete REAL;
ALTER TABLE members ADD COLUMN red_probability REAL;

-- Decisions are found by their place on the sky. Until now they passed to any namesake.
DROP INDEX decisions_by_candidate;
CREATE INDEX decisions_by_place ON decisions (command, dec);
DELETE FROM reviews WHERE (run_id, number) IN (
    SELECT run_id, number
    FROM reviews JOIN detections AS d USING (run_id, number) JOIN runs AS r ON r.id = run_id
    WHERE r.command != 'search' AND NOT EXISTS (
        SELECT 1 FROM decisions AS x
        WHERE x.command = r.command AND x.candidate = d.candidate AND x.undone_at IS NULL
            AND x.dec BETWEEN d.dec - 3 / 3600.0 AND d.dec + 3 / 3600.0));
