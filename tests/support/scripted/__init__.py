"""A scripted model on loopback, for driving real clients and SDKs. It says only what a test tells it to."""
