"""What the errors of Chat Completions servers mean for a trial."""

import re
from collections.abc import Mapping

import openai

from optimizer.base.secrets import without_secrets
from optimizer.base.text import clip
from optimizer.clients.api_agent.wire import TIMED_OUT
from optimizer.clients.events import Failed, FailureKind
from optimizer.clients.openai.server import CHECK_ADDRESS, Server
from optimizer.clients.settings import value_at
from optimizer.clients.traces import failure_kind, kind_by_wording, retry_after

_QUOTED_CHARS = 200
_TOOLS_NEED_NO_REASONING = "tools with reasoning_effort are not supported"
_WORDINGS: Mapping[FailureKind, re.Pattern[str]] = {
    "no_tools": re.compile(
        r"not support (tool|function|parameters: \W*tools)|support tool use|--enable-auto-tool-choice|--jinja"
        r"|(tools|(tool|function)[ _](calling|use))\W* (is|are) not supported",
        re.IGNORECASE,
    ),
    "no_credit": re.compile(r"insufficient[_ ](quota|credits|balance)", re.IGNORECASE),
    "too_long": re.compile(r"context[_ ](length|size|window)|maximum model length", re.IGNORECASE),
    "refusal": re.compile(r"content_filter|content_policy_violation|invalid_prompt"),
}


def failure_of(error: openai.APIError, server: Server, model: str) -> Failed:
    if isinstance(error, openai.APITimeoutError):
        return TIMED_OUT
    if isinstance(error, openai.APIConnectionError):
        reason = str(error.__cause__ or error).rstrip(".")
        return Failed("server", f"The connection to {server.address} failed: {reason}. {CHECK_ADDRESS}")
    status, wait = _status_and_wait(error)
    whole = str(value_at(error.body, "message") or error.body or error.message)
    said, kind = clip(without_secrets(whole), _QUOTED_CHARS).rstrip("."), _kind(status, f"{error.body}")
    if _TOOLS_NEED_NO_REASONING in whole:
        return Failed(
            "rejected", "This model calls tools only with its reasoning off. Add --client-option effort=none."
        )
    if kind == "no_tools":
        return Failed(kind, f'This server or model cannot call tools. The server said: "{said}"')
    offer = f". {server.offer(model)}" if status in (404, 405) else ""
    return Failed(kind, f"HTTP {status}: {said}{offer}" if status else said, wait)


def _kind(status: int | None, body: str) -> FailureKind:
    """The wording decides, as servers send these with any status. A gateway's 401 or 429 may quote all its settings."""
    by_status, by_wording = "no_credit" if status == 402 else failure_kind(status), kind_by_wording(_WORDINGS, body)
    if by_status in ("auth", "rate_limit") and by_wording != "no_credit":
        return by_status
    return by_wording or by_status


def _status_and_wait(error: openai.APIError) -> tuple[int | None, float | None]:
    """An error in the middle of a stream has no status of its own, but many servers give one as its `code`."""
    if isinstance(error, openai.APIStatusError):
        return error.status_code, retry_after(error.response.headers.get("retry-after"))
    code = value_at(error.body, "code")
    return code if isinstance(code, int) else None, None
