"""The private copy of the user's project that `--project` gives each trial. Start with `copy.py`."""
