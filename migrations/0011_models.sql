-- A trained model is given only to the method that fitted it. Earlier ones are the matched filter's.
ALTER TABLE models ADD COLUMN method TEXT NOT NULL DEFAULT 'matched-filter';
