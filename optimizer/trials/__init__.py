"""Sets up, runs, judges, retries, journals and pays for trials."""
