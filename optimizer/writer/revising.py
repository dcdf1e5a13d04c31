"""Revise a skill's body with a model, from the failures and the feedback of a `quality` run."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from optimizer.clients.protocol import Client
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict
from optimizer.writer.replies import Refused

_FRONTMATTER = re.compile(r"\A---\n(?=(?:name|description):).*?\n---\n", re.DOTALL)
_HEADED = re.compile(r"\s*(?:#{1,6} |---\n)")
_WRAPPED = re.compile(r"\A(`{3,})(?:markdown|md)\n(.*)\n\1\Z", re.DOTALL)
_ELISION = re.compile(r"(?im)^\W*(?:the )?(?:rest|remainder|other sections|remaining)\b.{0,60}\b(?:unchanged|same)\W*$")
_ESCAPED_TAG = re.compile(r"&lt;(?=/?\w+\s*>)")


@dataclass(frozen=True)
class RevisedBody:
    """A new body, the writer's reasons for it, and the scripts that it thinks the skill should bundle."""

    body: str
    explanation: str
    helpers: str


def revise_body(
    client: Client, runner: Runner, skill: Skill, *, failures: str, feedback: str, transcripts: str, repeated_code: str
) -> RevisedBody:
    """Ask for a body that avoids the failures. Raises `UnusableReply` if the writer gives no whole, changed body."""

    def read(outputs: Outputs) -> RevisedBody:
        explanation = outputs["explanation"].strip()
        # Text that stands alone may be a refusal or a question, so it must open as a skill does.
        if not explanation and not _HEADED.match(outputs["new_body"]):
            raise Refused("has no <explanation> and <new_body>")
        helpers = outputs["helpers"].strip()
        helpers = "" if helpers.lower().rstrip(".") in ("none", "n/a") else helpers
        return RevisedBody(
            _clean(outputs["new_body"], skill.body), explanation or "The writer gave no reason.", helpers
        )

    evidence = {"failures": failures, "feedback": feedback, "transcripts": transcripts, "repeated_code": repeated_code}
    fields = {name: text or "None." for name, text in evidence.items()}
    return predict(
        _revise_signature(), client, runner, read=read, skill_name=skill.name, current_body=skill.body, **fields
    )


def _clean(reply: str, current: str) -> str:
    """The body in a reply, without a code fence or frontmatter, and with the current body's outer white space."""
    body = _FRONTMATTER.sub("", _WRAPPED.sub(r"\2", reply.replace("\r\n", "\n").strip())).strip()
    # The engine escapes the prompt's own tags in its inputs, and the writer copies them so.
    body = body if _ESCAPED_TAG.search(current) else _ESCAPED_TAG.sub("<", body)
    if not body:
        raise Refused("has an empty body")
    if body.split() == current.split():
        raise Refused("changes nothing")
    if _ELISION.search(body) and not _ELISION.search(current):
        raise Refused("leaves out part of the body")
    before, after = current[: len(current) - len(current.lstrip())], current[len(current.rstrip()) :]
    return f"{before}{body}{after}" if current.strip() else f"{body}\n"


@cache
def _revise_signature() -> Any:
    import dspy

    class ReviseBody(dspy.Signature):  # type: ignore[misc]
        """Revise the instructions of an agent's skill, so that the failures and complaints do not recur.

        - Fix the cause, for every task of this kind. Other tasks will test your text, so copy no name, number or phrase
          from these ones.
        - Stay lean: reword or remove an instruction before you add one, and cut what the transcripts show to be wasted.
        - Give the reason for a rule in a few words. That works better than capitals.
        - Keep all else exactly as it is, and refer to no file that the skill does not have.
        - Where the runs kept writing the same helper code, say what script the skill should bundle.
        """

        skill_name: str = dspy.InputField()
        current_body: str = dspy.InputField(desc="the instructions to revise")
        failures: str = dspy.InputField(desc="assertions that failed with the skill")
        feedback: str = dspy.InputField(desc="the author's remarks on the outputs")
        transcripts: str = dspy.InputField()
        repeated_code: str = dspy.InputField()
        explanation: str = dspy.OutputField(desc="what you change, and why", default="")
        helpers: str = dspy.OutputField(desc="scripts to bundle, or None", default="")
        new_body: str = dspy.OutputField(desc="the whole revised Markdown, with no frontmatter")

    return ReviseBody
