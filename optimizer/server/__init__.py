"""The HTTP API and the review app, over the same jobs and stored runs as the command line."""
