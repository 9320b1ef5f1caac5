"""Calibration from where runs end: by a tape measure, or by UMBmark."""
