"""The `status` job: which skills to fix first."""
