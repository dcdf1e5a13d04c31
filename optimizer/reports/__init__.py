"""Stored results in; terminal text, HTML and CI formats out."""
