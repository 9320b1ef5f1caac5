"""Presents runs to people: the web page, Matplotlib figures, RViz views and terminal tables."""
