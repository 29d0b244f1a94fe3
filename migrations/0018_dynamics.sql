-- What a run on velocities adds: how each row was measured, or why it was not.
ALTER TABLE detections ADD COLUMN estimator TEXT;
ALTER TABLE detections ADD COLUMN reason TEXT;
ALTER TABLE detections ADD COLUMN r200_coverage REAL;
ALTER TABLE members ADD COLUMN probability_r200 REAL;
