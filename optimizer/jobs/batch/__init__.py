"""`optimize` and `eval` on several skills: one plan, one budget and one table."""
