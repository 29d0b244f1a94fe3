-- JSON: all that was inferred about the file when it was registered, such as which of its columns
-- are ours, in what units. It is NULL for a file that an earlier release registered.
ALTER TABLE survey_files ADD COLUMN guesses TEXT;
