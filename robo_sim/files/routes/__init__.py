"""Route files, as tables or as YAML."""
