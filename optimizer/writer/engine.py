"""Run a DSPy program on any model client, through the runner that journals and counts its calls."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.replies import Refused

T = TypeVar("T")
Outputs = dict[str, Any]

MAX_TRIES = 3
"""The most calls that one prediction pays for, not counting retries after an outage."""

_QUOTED_CHARS = 160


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
        replies.append(runner.complete(client, system, prompt, len(replies)))
        return replies[-1]

    fault = None
    # If all the tries came from the journal, an earlier run gave up at this point. This run makes new tries.
    while not paid:
        for _ in range(MAX_TRIES):
            try:
                return read(predict_once(signature, inputs, partial(complete, fault)))
            except Refused as refused:
                fault = refused
    raise UnusableReply(
        f"The writer, {client.info.label}, gave no usable reply in {MAX_TRIES} tries. "
        f"The last one {fault}: {' '.join(replies[-1].split())[:_QUOTED_CHARS]!r}.",
        "Run the same command to try again, or name another model with --writer NAME:MODEL. Finished trials are saved.",
    )
