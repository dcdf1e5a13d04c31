"""What Claude Code's output says of failures, retries and a subscription's usage limits."""

import time
from collections.abc import Mapping

from optimizer.clients.events import LONGEST_PAUSE, Failed, FailureKind, Quota
from optimizer.clients.traces import Json, failure_kind

# For failures that carry no HTTP status.
_ERRORS: Mapping[str, FailureKind] = {
    "no_credential": "auth",
    "authentication_failed": "auth",
    "billing_error": "rate_limit",
    "rate_limit": "rate_limit",
    "request_timeout": "timeout",
    "max_output_tokens": "rejected",
}
_OWN_FIRST_PAUSE = 0.7
"""Claude Code pauses for up to this many seconds before its first retry, where the service names no wait."""

_NEAR = 0.9
_ALL_BUT_SPENT = 0.99


def failure_of(result: Json, error: str) -> Failed:
    """The failure in a `result` line. `error` is Claude Code's name for it, from the line before."""
    message = result.get("result") or "; ".join(map(str, result.get("errors", ()))) or str(result.get("subtype"))
    if result.get("stop_reason") == "refusal":
        return Failed("refusal", message.partition("\n")[0])
    if status := result.get("api_error_status"):
        return Failed(failure_kind(status), message)
    usual: FailureKind = "server" if result.get("terminal_reason") == "api_error" else "crash"
    return Failed(_ERRORS.get(result.get("api_error", "")) or _ERRORS.get(error, usual), message)


def unwanted_retry(retry: Json) -> Failed | None:
    """The failure in an `api_retry` line, if the session has used up its retries or would have long to wait."""
    seconds, status = retry.get("retry_delay_ms", 0) / 1000, retry.get("error_status")
    if retry["attempt"] <= retry["max_retries"] and seconds <= LONGEST_PAUSE:
        return None
    message = f"The service answered {status}." if status else "The service did not answer."
    return Failed(failure_kind(status), message, seconds if seconds > _OWN_FIRST_PAUSE else None)


def read_limit(info: Json) -> Quota | Failed | None:
    """What a `rate_limit_event` means: a limit that is near or passed, a request that it stopped, or nothing."""
    name, resets, used = info.get("rateLimitType"), info.get("resetsAt"), info.get("utilization") or 0
    if info.get("isUsingOverage"):
        return Quota("overage", _in_words(name), resets)
    has_overage = info.get("overageStatus") in ("allowed", "allowed_warning")
    if info.get("status") == "rejected":
        if has_overage:
            return Quota("overage", _in_words(name), resets)
        wait = max(resets - time.time(), 0) if resets else None
        return Failed("rate_limit", f"The plan's {_in_words(name)} is reached.", wait)
    for other, window in (info.get("unifiedWindows") or {}).items():
        if (window.get("utilization") or 0) > max(used, _NEAR):
            name, resets, used = other, window.get("resetsAt"), window["utilization"]
    if has_overage and used >= _ALL_BUT_SPENT:
        return Quota("overage_next", _in_words(name), resets, used)
    is_near = info.get("status") == "allowed_warning" or used > _NEAR
    return Quota("near", _in_words(name), resets, used or None) if is_near else None


def _in_words(name: str | None) -> str:
    """Such as "five-hour limit" for `five_hour`, and "seven-day opus limit" for `seven_day_opus`."""
    return f"{(name or 'usage').replace('_', '-', 1).replace('_', ' ')} limit"
