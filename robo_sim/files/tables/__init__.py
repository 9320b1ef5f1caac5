"""The one reader for text tables, however they were saved."""
