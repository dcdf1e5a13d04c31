"""The `check` job: a gate for CI that fails when a skill does worse than its committed baseline."""
