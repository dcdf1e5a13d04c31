"""The writer as the reviser of a skill's body."""

import re
from dataclasses import dataclass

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
class Proposal:
    body: str
    explanation: str
    helpers: str


def revise_body(
    client: Client, runner: Runner, skill: Skill, *, failures: str, feedback: str, transcripts: str, repeated_code: str
) -> Proposal:
    """Raises `UnusableReply` where the writer gives no whole, changed body."""
    from optimizer.writer.output_signatures import ReviseBody

    def read(outputs: Outputs) -> Proposal:
        explanation = outputs["explanation"].strip()
        # Text that stands alone may be a refusal or a question, so it must open as a skill does.
        if not explanation and not _HEADED.match(outputs["new_body"]):
            raise Refused("has no <explanation> and <new_body>")
        helpers = outputs["helpers"].strip()
        helpers = "" if helpers.lower().rstrip(".") in ("none", "n/a") else helpers
        return Proposal(_clean(outputs["new_body"], skill.body), explanation or "The writer gave no reason.", helpers)

    evidence = {"failures": failures, "feedback": feedback, "transcripts": transcripts, "repeated_code": repeated_code}
    fields = {name: text or "None." for name, text in evidence.items()}
    return predict(ReviseBody, client, runner, read=read, skill_name=skill.name, current_body=skill.body, **fields)


def _clean(reply: str, current: str) -> str:
    """The body alone, with the white space that the current one has round it."""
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
