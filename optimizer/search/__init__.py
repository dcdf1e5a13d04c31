"""The search for better descriptions, which `optimize` and `catalog --fix` share. Start with `loop.py`."""
