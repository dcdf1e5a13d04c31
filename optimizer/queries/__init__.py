"""Read, validate, group and split trigger sets."""
