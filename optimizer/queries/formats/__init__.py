"""Turn the bytes of a file into plain values, one module a family of formats."""
