"""The search for a better description of one skill."""
