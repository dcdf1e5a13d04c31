"""Setup, run, judge, retry, journal and pay for trials."""
