"""Run a DSPy program on any model client, through the runner that journals and counts its calls."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, overload

from optimizer.clients.local.client import LocalClient, ReplyForm
from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.replies import Refused

T = TypeVar("T")
Outputs = dict[str, Any]

MAX_TRIES = 3
"""The most calls that one prediction pays for, not counting retries after an outage."""

_QUOTED_CHARS = 160
_BREAK = re.compile(r"\n|[.?!](?=\s|$)|[。？！]")


@overload
def predict(signature: Any, client: Client, runner: Runner, /, *, read: Callable[[Outputs], T], **inputs: Any) -> T: ...
@overload
def predict(signature: Any, client: Client, runner: Runner, /, **inputs: Any) -> Outputs: ...
def predict(
    signature: Any, client: Client, runner: Runner, /, *, read: Callable[[Outputs], Any] = dict, **inputs: Any
) -> Any:
    """The outputs of a DSPy signature by name, or what `read` makes of them. Any thread may call it.

    `read` raises `Refused` for outputs that will not do. The writer is then told why and asked again, and after
    `MAX_TRIES` this raises `UnusableReply`. The same inputs send the same prompts, so a resumed run replays them.
    """
    from optimizer.writer.adapter import predict_once

    replies: list[str] = []
    paid = False

    def complete(fault: Refused | None, system: str, prompt: str) -> str:
        nonlocal paid
        prompt += f"\n\nYour last reply was not used, because it {fault}. Answer in the format above." if fault else ""
        paid = paid or not runner.has_reply(client, system, prompt, len(replies))
        replies.append(runner.complete(client, system, prompt, len(replies), _form(signature)))
        return replies[-1]

    fault = None
    # If all the tries came from the journal, an earlier run gave up at this point. This run makes new tries.
    while not paid:
        for _ in range(MAX_TRIES):
            try:
                return read(predict_once(signature, inputs, partial(complete, fault)))
            except Refused as refused:
                fault = refused
    raise _unusable(client, MAX_TRIES, fault, replies[-1])


def predict_together(
    signature: Any,
    client: LocalClient,
    runner: Runner,
    each_inputs: Sequence[Mapping[str, Any]],
    *,
    read: Callable[[Outputs], T],
    most_tokens: int,
    attempt: int = 0,
) -> list[T | None]:
    """Run a signature on a local model, for all these inputs in one batch. Equal inputs may repeat.

    A reply that `read` refuses gives None, and is not asked for again. If all are refused, this raises `UnusableReply`.
    Another `attempt` gives other replies.
    """
    from optimizer.writer.adapter import predict_once, prompts_for

    form = replace(_form(signature), most_tokens=most_tokens)
    system, prompts = prompts_for(signature, each_inputs)

    def usable(inputs: Mapping[str, Any], reply: str) -> T | Refused:
        try:
            return read(predict_once(signature, inputs, lambda *prompt: _closed(reply, form)))
        except Refused as refused:
            return refused

    for first in itertools.count(attempt * len(prompts), len(prompts)):
        samples = list(zip(prompts, itertools.count(first)))
        is_new = not all(runner.has_reply(client, system, *each) for each in samples)
        replies = runner.complete_together(client, system, samples, form)
        results = list(map(usable, each_inputs, replies))
        if not all(isinstance(each, Refused) for each in results):
            return [None if isinstance(each, Refused) else each for each in results]
        if is_new:  # Otherwise an earlier run gave up at this point, and this run makes new tries.
            break
    raise _unusable(client, len(prompts), results[-1], replies[-1])


def _form(signature: Any) -> ReplyForm:
    outputs = list(signature.output_fields)
    return ReplyForm(f"<{outputs[0]}>\n", f"</{outputs[-1]}>")


def _closed(reply: str, form: ReplyForm) -> str:
    """A reply that ran out of tokens is closed after its last whole line or sentence."""
    if form.ending in reply:
        return reply
    end = max(found.end() for found in _BREAK.finditer(reply))
    return f"{reply[:end]}\n{form.ending}"


def _unusable(client: Client, tries: int, fault: object, reply: str) -> UnusableReply:
    return UnusableReply(
        f"The writer, {client.info.label}, gave no usable reply in {tries} {'try' if tries == 1 else 'tries'}. "
        f"The last one {fault}: {' '.join(reply.split())[:_QUOTED_CHARS]!r}.",
        "Run the same command to try again, or name another model with --writer NAME:MODEL. Finished trials are saved.",
    )
