"""The writer as a judge of two outputs, and as the one who explains the verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.clients.protocol import Client
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict
from optimizer.writer.excerpts import clip
from optimizer.writer.replies import Refused

_REASON_CHARS = 1200
_BODY_CHARS = 20_000
_STEPS_CHARS = 6000
_CHOICE = re.compile(
    r"\W*(?:(?:winner|verdict)\W+)?(?:(?:output|response)[ _]?|a (?=tie))?(a|b|tie)"
    r"(?:\W*\Z|\**[.:\n]| [-–—(]| (?:is (?:clearly )?better|wins)\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Account:
    """What one agent was told, None where it had no skill, and what it did."""

    instructions: str | None
    steps: str


def judge(
    client: Client, runner: Runner, *, task: str, inputs: str, dimensions: Sequence[str], output_a: str, output_b: str
) -> tuple[str, str]:
    """`A`, `B` or `tie`, and the reason."""
    from optimizer.writer.output_signatures import JudgePair

    def read(outputs: Outputs) -> tuple[str, str]:
        if not (choice := _CHOICE.match(outputs["winner"])):
            raise Refused("names no winner: A, B or tie")
        return choice[1].upper().replace("TIE", "tie"), clip(outputs["reason"], _REASON_CHARS)

    fields = {"task": task, "input_files": inputs, "output_a": output_a, "output_b": output_b}
    return predict(JudgePair, client, runner, read=read, dimensions="\n".join(dimensions), **fields)


def explain_win(client: Client, runner: Runner, *, task: str, reasons: str, winner: Account, loser: Account) -> str:
    from optimizer.writer.output_signatures import ExplainWin

    fields = {}
    for side, account in (("winner", winner), ("loser", loser)):
        fields[f"{side}_instructions"] = (account.instructions or "None: it had no skill.")[:_BODY_CHARS]
        fields[f"{side}_steps"] = account.steps[:_STEPS_CHARS]
    return clip(predict(ExplainWin, client, runner, task=task, verdict=reasons, **fields)["explanation"], _REASON_CHARS)
