"""Encoder logs, timing logs and measured end points."""
