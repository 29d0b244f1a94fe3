-- A group of spectra that speaks for another redshift than the one that was adopted.
ALTER TABLE detections ADD COLUMN z_spec_rival REAL;
ALTER TABLE detections ADD COLUMN n_spec_rival INTEGER;
ALTER TABLE reviews ADD COLUMN z_spec_rival REAL;
ALTER TABLE reviews ADD COLUMN n_spec_rival INTEGER;
