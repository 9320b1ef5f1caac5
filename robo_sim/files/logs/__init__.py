"""Recordings: encoder logs, bags, timing logs and measured end points."""
