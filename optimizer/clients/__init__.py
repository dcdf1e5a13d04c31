"""One module a client: how to launch it and how to read its trace."""
