"""OpenAI's Chat Completions API, which most model servers and gateways speak, for the small agent in `api_agent`."""

_USUAL_URLS = {
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "llamacpp": "http://localhost:8080/v1",
    "llamaserver": "http://localhost:8080/v1",
    "lmstudio": "http://localhost:1234/v1",
    "sglang": "http://localhost:30000/v1",
    "litellm": "http://localhost:4000/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_OTHER_SERVICES = ("azure", "deepseek", "groq", "localai", "mistral", "openaicompatible", "tgi", "together")


def how_to_reach(server: str, model: str) -> str | None:
    """The next step for a user who named a server or a gateway as the client. None for any other name."""
    plain = "".join(filter(str.isalnum, server.lower()))
    if plain not in (*_USUAL_URLS, *_OTHER_SERVICES):
        return None
    usual = f", usually {_USUAL_URLS[plain]}" if plain in _USUAL_URLS else ""
    return (
        f"Use openai:{model or 'MODEL'} in its place. Set OPENAI_BASE_URL to the server's address{usual}, "
        "and OPENAI_API_KEY if it needs a key."
    )
