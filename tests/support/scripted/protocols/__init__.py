"""One module a model protocol. `wire.py` says what each defines."""
