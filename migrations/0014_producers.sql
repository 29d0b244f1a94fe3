-- 'spectroscopic' or 'photometric', where the source says which z_known is.
ALTER TABLE candidates ADD COLUMN z_known_kind TEXT;
-- The band of the flux, in the observer's frame.
ALTER TABLE candidates ADD COLUMN flux_min_kev REAL;
ALTER TABLE candidates ADD COLUMN flux_max_kev REAL;
-- A published X-ray luminosity and its error in erg/s, and its band in the cluster's frame.
ALTER TABLE candidates ADD COLUMN luminosity REAL;
ALTER TABLE candidates ADD COLUMN luminosity_err REAL;
ALTER TABLE candidates ADD COLUMN luminosity_min_kev REAL;
ALTER TABLE candidates ADD COLUMN luminosity_max_kev REAL;

ALTER TABLE replaced_candidates ADD COLUMN z_known_kind TEXT;
ALTER TABLE replaced_candidates ADD COLUMN flux_min_kev REAL;
ALTER TABLE replaced_candidates ADD COLUMN flux_max_kev REAL;
ALTER TABLE replaced_candidates ADD COLUMN luminosity REAL;
ALTER TABLE replaced_candidates ADD COLUMN luminosity_err REAL;
ALTER TABLE replaced_candidates ADD COLUMN luminosity_min_kev REAL;
ALTER TABLE replaced_candidates ADD COLUMN luminosity_max_kev REAL;
