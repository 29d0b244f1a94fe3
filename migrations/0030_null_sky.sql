-- Where the randoms behind p_false lay: 'survey', or 'model' for a blank sky drawn from the fit.
ALTER TABLE calibrations ADD COLUMN null_sky TEXT NOT NULL DEFAULT 'survey';
