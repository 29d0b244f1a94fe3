-- Position errors widen a match pair by pair, unless the user set the radius.
ALTER TABLE known_clusters ADD COLUMN position_err_arcsec REAL;
ALTER TABLE known_catalogs ADD COLUMN adds_position_errors INTEGER NOT NULL DEFAULT 0;

-- Any other radius was set by the user, or holds the catalog's own errors already.
UPDATE known_catalogs SET adds_position_errors = 1 WHERE radius_kpc = 500;
