"""Text tables: one reader for every dialect, and writers for CSV and TUM."""
