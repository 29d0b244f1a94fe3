-- JSON: the other columns of a known cluster's table, which a match brings along.
ALTER TABLE known_clusters ADD COLUMN extra TEXT NOT NULL DEFAULT '{}';
ALTER TABLE matches ADD COLUMN match_number INTEGER;
