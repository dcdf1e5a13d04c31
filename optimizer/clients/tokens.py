"""Token counts as Anthropic's Messages API reports them, and what each kind of token costs beside the others."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optimizer.clients.events import Used

CUT_OFF = ("max_tokens", "pause_turn")
"""The stop reasons of a reply that the model had not finished."""

# Multiples of the price of input, from Anthropic's price list and from the costs that Claude Code reports.
_OUTPUT = 5
_CACHE_WRITE = 1.25
_HOUR_CACHE_WRITE = 2
_CACHE_READ = 0.1
_CHEAPER_CACHE_READS = {r"(opus|sonnet)-5-[56]\b": 0.05, r"(fable|mythos)-5-[12]\b": 0.025}

CHARS_PER_TOKEN = 4


@dataclass
class ReplyUsage:
    """The usage of one reply. The API gives its output count only at its end, so until then that is estimated."""

    counts: dict[str, Any] = field(default_factory=dict)
    final: bool = False
    chars: int = 0
    """The length of the output that has been seen."""
    thinking_tokens: int = 0
    """The service's own estimate of the thinking, which it may not show."""

    def update(self, counts: Mapping[str, Any] | None, *, final: bool = False) -> None:
        if not self.final:
            self.counts |= {name: count for name, count in (counts or {}).items() if count is not None}
            self.final = final

    @property
    def output_tokens(self) -> int:
        stated: int = self.counts.get("output_tokens", 0)
        return stated if self.final else max(stated, self.thinking_tokens, self.chars // CHARS_PER_TOKEN)


def used_by(replies: Sequence[ReplyUsage]) -> Used:
    def total(name: str) -> int:
        return sum(reply.counts.get(name, 0) for reply in replies)

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    by_lifetime = (reply.counts.get("cache_creation", {}) for reply in replies)
    return Used(
        input_tokens=total("input_tokens") + written + read,
        output_tokens=sum(reply.output_tokens for reply in replies),
        cached_tokens=read,
        cache_writes=written,
        hour_cache_writes=sum(each.get("ephemeral_1h_input_tokens") or 0 for each in by_lifetime),
        unfinished=not all(reply.final for reply in replies),
    )


def input_weight(used: Used, model: str | None) -> float:
    """The number of plain input tokens that would cost as much as this input, with its cache reads and writes."""
    cheaper = (share for name, share in _CHEAPER_CACHE_READS.items() if re.search(name, model or ""))
    return (
        (used.input_tokens - used.cached_tokens - used.cache_writes)
        + used.cached_tokens * next(cheaper, _CACHE_READ)
        + (used.cache_writes - used.hour_cache_writes) * _CACHE_WRITE
        + used.hour_cache_writes * _HOUR_CACHE_WRITE
    )


def weight(used: Used, model: str | None) -> float:
    """The number of plain input tokens that would cost as much as the input and the output together."""
    return input_weight(used, model) + used.output_tokens * _OUTPUT
