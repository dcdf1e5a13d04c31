"""The `queries` job, and drafting trigger sets with the writer."""
