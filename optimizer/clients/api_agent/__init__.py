"""The small agent that the `anthropic` and `openai` clients both run. Each of them gives it only a `Wire`."""

API_CLIENTS = {"anthropic": ("ANTHROPIC_API_KEY",), "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL")}
"""Each client's name, and the variables of which one is enough to use it."""

HARMLESS_OPTIONS = ("max_tokens", "effort")
"""The client options that a project's settings file may set. A price is not one: it could lift `--max-cost`."""
