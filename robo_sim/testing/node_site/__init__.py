"""The folder that the bench puts first on a node's PYTHONPATH, for its sitecustomize.py."""
