"""Opens the `openai` client."""

from collections.abc import Mapping

import openai

from optimizer.base.errors import InputError
from optimizer.clients.api_agent.agent import NOTE, ApiAgent, check_options
from optimizer.clients.openai.server import Server
from optimizer.clients.openai.wire import ChatCompletions
from optimizer.clients.protocol import ClientInfo
from optimizer.clients.settings import settings_hash


def create(model: str | None, options: Mapping[str, str]) -> ApiAgent:
    check_options("openai", options, own=("cached_price", "effort"))
    server = Server()
    if not model:
        raise InputError(
            "The openai client needs a model's name.", f"Give the model, as in openai:MODEL. {server.offer()}"
        )
    info = ClientInfo(
        name="openai",
        model=model,
        version=openai.__version__,
        evidence="api",
        options=dict(options),
        settings_hash=settings_hash({} if server.is_hosted else {"base_url": server.address}, ["base_url"]),
        notes=(NOTE,),
    )
    return ApiAgent(ChatCompletions(server, model, options), info)
