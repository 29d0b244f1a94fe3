-- A verdict is now one reviewer's vote, and may be 'unsure'. SQLite cannot alter a CHECK, so the
-- table is made anew.
CREATE TEMP TABLE earlier_decisions AS SELECT * FROM decisions;
DROP TABLE decisions;
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    command TEXT NOT NULL,
    candidate TEXT NOT NULL,
    ra REAL NOT NULL,
    dec REAL NOT NULL,
    seen_run INTEGER NOT NULL,
    -- What that run had computed.
    seen_z_phot REAL,
    seen_z_best REAL,
    verdict TEXT CHECK (verdict IN ('accept', 'reject', 'unsure')),
    peak_z REAL,
    peak_z_err REAL,
    center_ra REAL,
    center_dec REAL,
    z REAL,
    z_err REAL,
    note TEXT,
    reviewer TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    undone_by TEXT,
    undone_at TEXT,
    -- 1 if it overrules what other reviewers decided before it.
    settles INTEGER NOT NULL DEFAULT 0
);
-- Until now every decision overruled the earlier ones, and so each keeps its outcome.
INSERT INTO decisions SELECT *, 1 FROM earlier_decisions;
DROP TABLE earlier_decisions;
CREATE INDEX decisions_by_candidate ON decisions (command, candidate);

-- Each reviewer's latest verdict, as 'ann: accept; bob: reject', and their counts.
ALTER TABLE reviews ADD COLUMN votes TEXT;
ALTER TABLE reviews ADD COLUMN n_accept INTEGER;
ALTER TABLE reviews ADD COLUMN n_reject INTEGER;
ALTER TABLE reviews ADD COLUMN n_unsure INTEGER;
-- Who gave the verdict that overruled differing votes.
ALTER TABLE reviews ADD COLUMN settled_by TEXT;
-- Why the reviewers have not agreed yet; NULL if they have.
ALTER TABLE reviews ADD COLUMN dispute TEXT;
-- Where the members are to be counted after a moved centre or a set redshift. While members_ra is
-- not NULL, the richness, members and spectroscopy here replace the run's.
ALTER TABLE reviews ADD COLUMN members_ra REAL;
ALTER TABLE reviews ADD COLUMN members_dec REAL;
ALTER TABLE reviews ADD COLUMN members_z REAL;
ALTER TABLE reviews ADD COLUMN richness REAL;
ALTER TABLE reviews ADD COLUMN richness_err REAL;
ALTER TABLE reviews ADD COLUMN masked_fraction REAL;

-- What the run's method measured there, as JSON. Its galaxies are in `members`, as peak 0.
CREATE TABLE remeasurements (
    run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    members_ra REAL NOT NULL,
    members_dec REAL NOT NULL,
    members_z REAL,
    measured TEXT NOT NULL,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;

-- The votes behind the reviews that exist. A search's decisions go by redshift and by a position
-- within 1.5 arcmin (0.025 degrees); the fraction is Bhaskara's approximation of cos(dec).
CREATE TEMP TABLE earlier_votes AS
SELECT v.run_id, v.number, x.reviewer, x.verdict, max(x.id) AS id
FROM reviews AS v
JOIN runs AS r ON r.id = v.run_id AND r.command != 'search'
JOIN detections AS d USING (run_id, number)
JOIN decisions AS x ON x.command = r.command AND x.candidate = d.candidate
WHERE x.verdict IS NOT NULL AND x.undone_at IS NULL
GROUP BY v.run_id, v.number, x.reviewer
UNION ALL
SELECT run_id, number, reviewer, verdict, max(id)
FROM (
    SELECT v.run_id, v.number, x.reviewer, x.verdict, x.id, x.dec - d.dec AS north,
        min(abs(x.ra - d.ra), 360 - abs(x.ra - d.ra))
        * (32400 - 4 * d.dec * d.dec) / (32400 + d.dec * d.dec) AS east
    FROM reviews AS v
    JOIN runs AS r ON r.id = v.run_id AND r.command = 'search'
    JOIN detections AS d USING (run_id, number)
    JOIN decisions AS x ON x.command = 'search' AND abs(x.dec - d.dec) <= 0.025
    WHERE v.verdict IS NOT NULL AND x.verdict IS NOT NULL AND x.undone_at IS NULL
        AND abs(x.seen_z_phot - d.z_phot) <= 0.05 * (1 + d.z_phot)
)
WHERE east * east + north * north <= 0.025 * 0.025
GROUP BY run_id, number, reviewer;

UPDATE reviews
SET votes = t.votes, n_accept = t.n_accept, n_reject = t.n_reject, n_unsure = 0,
    settled_by = iif(t.n_accept AND t.n_reject, t.reviewer, NULL)
FROM (
    SELECT run_id, number, group_concat(reviewer || ': ' || verdict, '; ') AS votes,
        sum(verdict = 'accept') AS n_accept, sum(verdict = 'reject') AS n_reject, reviewer, max(id)
    FROM (SELECT * FROM earlier_votes ORDER BY run_id, number, reviewer)
    GROUP BY run_id, number
) AS t
WHERE t.run_id = reviews.run_id AND t.number = reviews.number;
DROP TABLE earlier_votes;
