"""The programs that decide whether a skill loads.

`protocol.py` and `events.py` say what a client must do, and `registry.py` finds one by name. Each product has a package
that holds all that is known of it, and the other modules hold what those packages share.
"""
