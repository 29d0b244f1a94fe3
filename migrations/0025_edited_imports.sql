-- 1 once another program has changed the survey's galaxies, so that the same file may come again.
ALTER TABLE imports ADD COLUMN rows_edited INTEGER NOT NULL DEFAULT 0;
