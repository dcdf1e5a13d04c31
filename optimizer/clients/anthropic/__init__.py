"""A small agent on Anthropic's Messages API."""

HARMLESS_OPTIONS = ("max_tokens",)
"""The client options that a project's settings file may set. A price is not one: it could lift `--max-cost`."""
