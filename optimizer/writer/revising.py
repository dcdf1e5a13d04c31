"""Revise a skill's body with a model, from the faults that `quality` found."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.clients.protocol import Client
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict
from optimizer.writer.excerpts import PromptSize
from optimizer.writer.replies import Refused

_FRONTMATTER = re.compile(r"\A---\n(?=(?:name|description):).*?\n---\n", re.DOTALL)
_HEADED = re.compile(r"\s*(?:#{1,6} |---\n)")
_WRAPPED = re.compile(r"\A(`{3,})(?:markdown|md)\n(.*)\n\1\Z", re.DOTALL)
_ELISION = re.compile(r"(?im)^\W*(?:the )?(?:rest|remainder|other sections|remaining)\b.{0,60}\b(?:unchanged|same)\W*$")
_LEAST_EVIDENCE = 2500
_MORE_INSTRUCTIONS = 1500
"""The bytes by which this prompt's own text is longer than `PromptSize` allows for."""


@dataclass(frozen=True)
class RunEvidence:
    """What the writer is shown of a skill's runs. `ReviseBody` explains each text."""

    failures: str = ""
    lost_comparisons: str = ""
    feedback: str = ""
    input_files: str = ""
    transcripts: str = ""
    repeated_code: str = ""


@dataclass(frozen=True)
class RevisedBody:
    """A new body, the writer's reasons for it, and the scripts that it thinks the skill should bundle."""

    body: str
    explanation: str
    helpers: str
    notices: tuple[Notice, ...]
    """Each way in which the body is not just what the writer gave as one."""


def room_for_evidence(client: Client, runner: Runner, skill: Skill) -> PromptSize:
    """The body is never cut, so where it leaves no room, the evidence still gets a little."""
    size = _beside_the_body(client, runner, skill)
    return replace(size, room=max(size.room, _LEAST_EVIDENCE))


def too_long_to_revise(client: Client, runner: Runner, skill: Skill) -> list[Notice]:
    if _beside_the_body(client, runner, skill).room >= _LEAST_EVIDENCE:
        return []
    message = f"The body, the evidence and a whole new body may not fit in the context of {client.info.label}."
    next_step = "If it reads more than is assumed, say so with --writer-context. Otherwise name another --writer."
    return [notice("body_too_long", message, next_step)]


def _beside_the_body(client: Client, runner: Runner, skill: Skill) -> PromptSize:
    """The reply holds a body too. It has about a third as much room as the inputs, and takes any more from them."""
    size = PromptSize.of(client, runner)
    beyond_the_reply = skill.body[size.part(1 / 3).chars_of(skill.body) :]
    return replace(size, room=size.room - _MORE_INSTRUCTIONS).less(skill.body, beyond_the_reply)


def revise_body(client: Client, runner: Runner, skill: Skill, evidence: RunEvidence) -> RevisedBody:
    """Ask for a body that avoids the faults. Raises `UnusableReply` if the writer gives no whole, changed body."""

    def read(outputs: Outputs) -> RevisedBody:
        explanation = outputs["explanation"].strip()
        # Text that stands alone may be a refusal or a question, so it must open as a skill does.
        if not explanation and not _HEADED.match(outputs["new_body"]):
            raise Refused("has no <explanation> and <new_body>")
        helpers = outputs["helpers"].strip()
        helpers = "" if helpers.lower().rstrip(".") in ("none", "n/a") else helpers
        body, notices = _unwrapped(outputs["new_body"], skill.body)
        if not explanation:
            message = "The writer's reply lacked some of its tags, so the part that looks like a body was taken."
            notices.append(notice("reply_unmarked", message, "Read the diff before you apply it."))
        body = _checked(_with_own_tags(body, skill.body), skill.body)
        return RevisedBody(body, explanation or "The writer gave no reason.", helpers, tuple(notices))

    fields = {name: text or "None." for name, text in asdict(evidence).items()}
    fields |= {"skill_name": skill.name, "current_body": skill.body}
    return predict(_revise_signature(), client, runner, fields, read=read)


def _unwrapped(reply: str, current: str) -> tuple[str, list[Notice]]:
    """The body without a code fence around it or frontmatter above it, and a notice for each that was taken off."""
    body, notices = reply.replace("\r\n", "\n").strip(), []
    if (wrapped := _WRAPPED.match(body)) and not current.lstrip().startswith(wrapped[1]):
        body = wrapped[2].strip()
        notices.append(notice("fence_removed", "The writer put the whole body in a code fence, which was taken off."))
    if frontmatter := _FRONTMATTER.match(body):
        body = body[frontmatter.end() :].strip()
        message = "The writer also wrote frontmatter. It was left out, since a revision changes only the body."
        notices.append(notice("frontmatter_removed", message, evidence=frontmatter[0].splitlines()[1:-1]))
    return body, notices


def _with_own_tags(body: str, current: str) -> str:
    """The engine escapes the prompt's own tags in its inputs, and the writer copies them so. This restores them."""
    names = "|".join(_revise_signature().fields)
    for tag in set(re.findall(rf"<(/?(?:{names})\s*>)", current, re.IGNORECASE)):
        body = body.replace(f"&lt;{tag}", f"<{tag}")
    return body


def _checked(body: str, current: str) -> str:
    """The new body with the outer white space of the current one. Raises `Refused` if it is not whole and changed."""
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
        """Revise the instructions of an agent's skill, so that the faults shown here do not recur.

        - Fix the cause, for every task of this kind. Other tasks will test your text, so copy no name, number or phrase
          from these ones.
        - Where a run without these instructions did better, find the instruction that did harm, or the one that is
          missing. The input files show what the agent had to work with.
        - Stay lean: reword or remove an instruction before you add one, and cut what the transcripts show to be wasted.
        - Give the reason for a rule in a few words. That works better than capitals.
        - Keep all else exactly as it is, and refer to no file that the skill does not have.
        - Where the runs kept writing the same helper code, say what script the skill should bundle.
        """

        skill_name: str = dspy.InputField()
        current_body: str = dspy.InputField(desc="the instructions to revise")
        failures: str = dspy.InputField(desc="assertions that failed with the skill")
        lost_comparisons: str = dspy.InputField(desc="where a blind judge preferred another run's output, and why")
        feedback: str = dspy.InputField(desc="the author's remarks on the outputs")
        input_files: str = dspy.InputField(desc="of the tasks that went badly")
        transcripts: str = dspy.InputField()
        repeated_code: str = dspy.InputField()
        explanation: str = dspy.OutputField(desc="what you change, and why", default="")
        helpers: str = dspy.OutputField(desc="scripts to bundle, or None", default="")
        new_body: str = dspy.OutputField(desc="the whole revised Markdown, with no frontmatter")

    return ReviseBody
