"""From files, folders and archives into the catalog."""
