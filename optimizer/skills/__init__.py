"""Read, validate, hash and rewrite skills."""
