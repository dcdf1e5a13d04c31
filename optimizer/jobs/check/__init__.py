"""The CI gate, and results over time."""
