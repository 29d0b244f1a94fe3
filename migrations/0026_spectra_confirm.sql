-- What the spectra alone say of a position, and the ground on which a candidate was confirmed.
ALTER TABLE detections ADD COLUMN spec_score REAL;
ALTER TABLE detections ADD COLUMN p_false_spec REAL;
ALTER TABLE detections ADD COLUMN confirmed_by TEXT;
ALTER TABLE randoms ADD COLUMN spec_score REAL;
UPDATE detections SET confirmed_by = 'photometry' WHERE status = 'confirmed';
