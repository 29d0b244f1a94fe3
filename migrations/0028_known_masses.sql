-- The list's own published M500c and its error, in solar masses.
ALTER TABLE candidates ADD COLUMN m500_known_msun REAL;
ALTER TABLE candidates ADD COLUMN m500_known_msun_err REAL;
ALTER TABLE replaced_candidates ADD COLUMN m500_known_msun REAL;
ALTER TABLE replaced_candidates ADD COLUMN m500_known_msun_err REAL;
