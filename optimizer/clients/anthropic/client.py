"""Opens the `anthropic` client."""

from collections.abc import Mapping
from typing import get_args

import anthropic
from anthropic.types import Model

from optimizer.base.errors import InputError
from optimizer.clients.anthropic.wire import Messages
from optimizer.clients.api_agent.agent import NOTE, ApiAgent, check_options
from optimizer.clients.protocol import ClientInfo
from optimizer.clients.settings import settings_hash

_HOSTED = "api.anthropic.com"


def create(model: str | None, options: Mapping[str, str]) -> ApiAgent:
    check_options("anthropic", options)
    try:
        api = anthropic.Anthropic(max_retries=0)
    except (anthropic.AnthropicError, ValueError, ImportError) as error:
        raise InputError(
            f"The Anthropic SDK cannot start: {error}", "Check the ANTHROPIC_ and proxy variables."
        ) from error
    model = model or _newest_sonnet()
    service = {} if api.base_url.host == _HOSTED else {"base_url": str(api.base_url)}
    info = ClientInfo(
        name="anthropic",
        model=model,
        version=anthropic.__version__,
        evidence="api",
        options=dict(options),
        settings_hash=settings_hash(service, ["base_url"]),
        notes=(NOTE,),
    )
    return ApiAgent(Messages(api, model, options), info)


def _newest_sonnet() -> str:
    """The SDK lists its models newest first."""
    return str(next(name for name in get_args(get_args(Model)[0]) if "sonnet" in name))
