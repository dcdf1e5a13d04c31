"""Run a DSPy program on any model client, through the runner that journals and counts its calls."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from optimizer.base.text import count
from optimizer.clients.local.client import LocalClient, ReplyForm
from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.replies import Flawed, Refused

T = TypeVar("T")
Outputs = dict[str, Any]

MAX_TRIES = 3
"""The most calls that one prediction pays for, not counting retries after an outage."""

UNFINISHED = "unfinished"
"""The key, among a local model's outputs, of the unfinished end that was taken off its reply. Mostly it is empty."""

_QUOTED_CHARS = 160
_MOST_BYTES_PER_TOKEN = 6
_BREAK = re.compile(r"\n|[.?!](?=\s|$)|[。？！]")


def predict(
    signature: Any,
    client: Client,
    runner: Runner,
    inputs: Mapping[str, Any],
    *,
    read: Callable[[Outputs], T],
    insist: bool = True,
) -> T:
    """What `read` makes of the outputs of a DSPy signature, which it gets by name. Any thread may call it.

    `read` raises `Refused` for outputs that will not do. The writer is then told why and asked again, and after
    `MAX_TRIES` this raises `UnusableReply`. The same inputs send the same prompts, so a resumed run replays them.
    Where it replays only unusable replies it makes new tries, unless `insist` is false, which suits a caller that can
    do without the reply.
    """
    return cast(T, _until_usable([_Prediction(signature, client, runner, inputs, read)], runner, insist)[0])


def predict_each(
    signature: Any,
    client: Client,
    runner: Runner,
    each_inputs: Sequence[Mapping[str, Any]],
    *,
    read: Callable[[Outputs], T],
    most_tokens: int,
    insist: bool,
) -> list[T | None]:
    """As `predict`, for several inputs side by side. A local model gets one batch, with `most_tokens` for each reply.

    Inputs that get no usable reply give None, and if all do, this raises `UnusableReply`.
    """
    if isinstance(client, LocalClient):
        return predict_together(
            signature, client, runner, each_inputs, read=read, most_tokens=most_tokens, insist=insist
        )
    return _until_usable([_Prediction(signature, client, runner, each, read) for each in each_inputs], runner, insist)


@dataclass
class _Prediction(Generic[T]):
    """The tries at one set of inputs."""

    signature: Any
    client: Client
    runner: Runner
    inputs: Mapping[str, Any]
    read: Callable[[Outputs], T]
    tries: int = 0
    reply: str = ""
    fault: Refused | None = None
    paid: bool = False

    def ask(self) -> T | Refused:
        """Make up to `MAX_TRIES` more tries."""
        from optimizer.writer.adapter import predict_once

        for _ in range(MAX_TRIES):
            try:
                return self.read(predict_once(self.signature, self.inputs, self._complete))
            except Refused as refused:
                self.fault = fault = refused
        result: T | Refused = _last_resort(fault)
        return result

    def _complete(self, system: str, prompt: str) -> str:
        if self.fault:
            prompt += f"\n\nYour last reply was not used, because it {self.fault}. Answer in the format above."
        if not self.runner.has_reply(self.client, system, prompt, self.tries):
            _require_room(self.client, self.runner.writer_context, system + prompt)
            self.paid = True
        self.reply = self.runner.complete(self.client, system, prompt, self.tries, _form(self.signature))
        self.tries += 1
        return self.reply


def _until_usable(predictions: Sequence[_Prediction[T]], runner: Runner, insist: bool) -> list[T | None]:
    last = predictions[-1]
    while True:
        results = runner.map(_Prediction.ask, predictions, "Writing") if len(predictions) > 1 else [last.ask()]
        if not all(isinstance(each, Refused) for each in results):
            return [None if isinstance(each, Refused) else each for each in results]
        # If all the tries came from the journal, an earlier run gave up at this point. This run makes new tries.
        if not insist or any(each.paid for each in predictions):
            raise _unusable(last.client, MAX_TRIES * len(predictions), last.fault, last.reply)


def _require_room(client: Client, context: int | None, prompt: str) -> None:
    """Some inputs cannot be cut, such as an output to grade, and some servers would cut the prompt without an error."""
    if context and (tokens := len(prompt.encode()) // _MOST_BYTES_PER_TOKEN) > context:
        raise WriterFailed(
            f"A prompt for {client.info.label} has over {tokens:,} tokens, and --writer-context is {context:,}.",
            "Give the writer a larger context and raise --writer-context, or name another with --writer NAME:MODEL.",
        )


def predict_together(
    signature: Any,
    client: LocalClient,
    runner: Runner,
    each_inputs: Sequence[Mapping[str, Any]],
    *,
    read: Callable[[Outputs], T],
    most_tokens: int,
    insist: bool,
    attempt: int = 0,
) -> list[T | None]:
    """Run a signature on a local model, for all these inputs in one batch. Equal inputs may repeat.

    A reply that `read` refuses gives None, and is not asked for again. If all are refused, this raises `UnusableReply`.
    Another `attempt` gives other replies.
    """
    from optimizer.writer.adapter import predict_once, prompts_for

    form = replace(_form(signature), most_tokens=most_tokens)
    system, prompts = prompts_for(signature, each_inputs)

    def usable(inputs: Mapping[str, Any], reply: str) -> Any:
        whole, unfinished = _closed(reply, form)
        try:
            return read(predict_once(signature, inputs, lambda *prompt: whole) | {UNFINISHED: unfinished})
        except Refused as refused:
            return _last_resort(refused)

    for first in itertools.count(attempt * len(prompts), len(prompts)):
        samples = list(zip(prompts, itertools.count(first)))
        is_new = not all(runner.has_reply(client, system, *each) for each in samples)
        replies = runner.complete_together(client, system, samples, form)
        results = list(map(usable, each_inputs, replies))
        if not all(isinstance(each, Refused) for each in results):
            return [None if isinstance(each, Refused) else each for each in results]
        if is_new or not insist:  # Otherwise an earlier run gave up at this point, and this run makes new tries.
            break
    raise _unusable(client, len(prompts), results[-1], replies[-1])


def _last_resort(fault: Refused) -> Any:
    return fault.result if isinstance(fault, Flawed) else fault


def _form(signature: Any) -> ReplyForm:
    outputs = list(signature.output_fields)
    return ReplyForm(f"<{outputs[0]}>\n", f"</{outputs[-1]}>")


def _closed(reply: str, form: ReplyForm) -> tuple[str, str]:
    """A reply that ran out of tokens, closed after its last whole line or sentence, and the words that followed."""
    if form.ending in reply:
        return reply, ""
    end = max(found.end() for found in _BREAK.finditer(reply))
    return f"{reply[:end]}\n{form.ending}", reply[end:].strip()


def _unusable(client: Client, tries: int, fault: object, reply: str) -> UnusableReply:
    return UnusableReply(
        f"The writer, {client.info.label}, gave no usable reply in {count(tries, 'try', 'tries')}. "
        f"The last one {fault}: {' '.join(reply.split())[:_QUOTED_CHARS]!r}.",
        "Run the same command to try again, or name another model with --writer NAME:MODEL. Finished trials are saved.",
    )
