"""Anthropic's Messages API, for the small agent in `api_agent`."""
