"""The server of `review --serve`: the report's pages, with keys that store decisions."""
