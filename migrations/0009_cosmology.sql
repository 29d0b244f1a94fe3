-- The published cosmology whose radiation and neutrinos a run included. NULL means none.
ALTER TABLE runs ADD COLUMN cosmology_name TEXT;
