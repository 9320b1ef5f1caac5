"""What a <collision> holds: plain shapes and meshes. Start with `geometry.py`."""
