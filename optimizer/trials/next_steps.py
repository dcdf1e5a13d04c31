"""What a user can do about each kind of failure."""

_NEXT_STEPS = {
    "rate limit": "Run the same command again once the limit has lifted, or with --wait, or with fewer --jobs.",
    "refusal": "The model declined, and would again. Reword the request or the skill, or use another model.",
    "timeout": "Check the connection, or raise --timeout, and run the same command again to go on.",
    "rejected": "Check the model's name and the client's options.",
    "no tools": "Use a model that can call tools. For that, llama-server needs --jinja, and vLLM needs "
    "--enable-auto-tool-choice and the model's --tool-call-parser. A model without tools can still be the --writer, "
    "and --client local needs no tools.",
    "no credit": "Add credit to the account or raise its spending limit, and run the same command again to go on.",
    "too long": "Use a model with a larger context. On a server, raise it with OLLAMA_CONTEXT_LENGTH, vLLM's "
    "--max-model-len or llama-server's --ctx-size.",
    "unsafe": "Use another client, or another version of this one.",
}


def next_step_after(cause: str) -> str:
    """`cause` is that of a `Failed`, which begins with its kind."""
    return _NEXT_STEPS.get(cause.partition(":")[0], "Fix the cause and run the same command again to go on.")
