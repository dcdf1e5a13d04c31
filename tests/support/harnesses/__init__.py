"""One module a client, each with a `HARNESS`. The conformance suite runs on every one that is here."""
