"""Write one skill's description: the model writer and the offline writer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from optimizer.base.text import clip_at_word
from optimizer.base.words import stems
from optimizer.clients.local.client import LocalClient
from optimizer.clients.protocol import Client
from optimizer.offline.estimate import judged_text
from optimizer.offline.outline import read_outline
from optimizer.offline.prose import whole_sentences
from optimizer.offline.sentences import is_exclusion
from optimizer.offline.statements import statements
from optimizer.offline.vagueness import is_vague
from optimizer.offline.writer import compose, rewrite
from optimizer.skills.model import Skill
from optimizer.trials.languages import language_of
from optimizer.trials.runner import Runner
from optimizer.writer.engine import Outputs, predict, predict_together
from optimizer.writer.excerpts import (
    attempt_lines,
    body_excerpt,
    length_rule,
    neighbour_lines,
    query_excerpt,
    rows_within,
)
from optimizer.writer.protocol import Brief, NothingNew, TrainResult, Writer
from optimizer.writer.replies import DATA_RULE, Refused, clean_description

_QUERY_CHARS = 240
_TOKENS = 160
"""The most that a local model may write of one description."""
# For each (should_trigger, failed): a heading, and how many characters its queries may fill. Failures get the most.
_RESULT_SECTIONS = {
    (True, True): ("Missed (should load the skill, but did not):", 1500),
    (False, True): ("Loaded wrongly (should not load it, but did):", 1200),
    (True, False): ("Must go on loading it:", 500),
    (False, False): ("Must go on not loading it:", 500),
}


def open_writer(client: Client, runner: Runner, seed: int = 0) -> Writer:
    """The writer for a client. A model's calls are paid for through `runner`, and only once it is asked."""
    if isinstance(client, LocalClient):
        return LocalWriter(client, runner)
    return ModelWriter(client, runner) if client.info.has_model else OfflineWriter(seed)


@dataclass(frozen=True)
class ModelWriter:
    """The `Writer` that asks a language model."""

    client: Client
    runner: Runner

    def propose(self, brief: Brief) -> str:
        return self._describe(_propose_signature(), brief.skill, **_proposal_inputs(brief))

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        return self._describe(
            _repair_signature(),
            skill,
            hard_limit=max_chars,
            full_text=skill.description,
            clipped_text=clipped,
            length=length_rule(max_chars),
        )

    def _describe(self, signature: Any, skill: Skill, *, hard_limit: int | None = None, **inputs: str) -> str:
        read = partial(_read_description, signature, skill, inputs["length"], hard_limit)
        description: str = predict(signature, self.client, self.runner, read=read, skill_name=skill.name, **inputs)
        return description


@dataclass(frozen=True)
class LocalWriter(ModelWriter):
    """The `BatchWriter` on a local model, which writes several texts in little more time than one."""

    client: LocalClient

    def propose_batch(self, brief: Brief, count: int) -> list[str]:
        signature, inputs = _propose_signature(), {"skill_name": brief.skill.name, **_proposal_inputs(brief)}
        read = partial(_read_description, signature, brief.skill, inputs["length"], None)
        texts = predict_together(signature, self.client, self.runner, [inputs] * count, read=read, most_tokens=_TOKENS)
        return [_without_rambling(text, brief.skill) for text in texts if text]


@dataclass(frozen=True)
class OfflineWriter:
    """The `Writer` that needs no model. It only reuses what the author wrote in the body."""

    seed: int = 0

    def propose(self, brief: Brief) -> str:
        # A query that the client got wrong counts twice, because the estimate alone may see nothing amiss with it.
        weighted = [one for one in brief.train for _ in range(1 + one.failed)]
        queries = [(judged_text(one.query, one.history), one.should_trigger) for one in weighted]
        tried = {brief.current, *(attempt.description for attempt in brief.attempts)}
        skill, language = brief.skill, _language_of_body(brief.skill)
        if language != "English":
            skill = replace(skill, body="")  # Sentences of the description can still be dropped.
        vague = is_vague(brief.skill)
        write = compose if vague else rewrite
        if text := write(skill, queries, avoid=tried, max_chars=brief.max_chars, seed=self.seed):
            return text
        if language != "English":
            raise NothingNew(f"The offline writer reads only English, and the skill's body is in {language}.")
        if not statements(skill.name, skill.body) or (vague and not brief.attempts):
            raise NothingNew(
                "The offline writer found too little in the body that says what the skill does or when to use it, "
                f'for a text of up to {brief.max_chars:,} characters. It can use a "When to use" list, if you add one.'
            )
        raise NothingNew("The offline writer found nothing more in the body that suits the train queries better.")

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        """Clauses are cut only where the rest stays grammatical, so there is nothing to mend."""
        return clipped


def _language_of_body(skill: Skill) -> str:
    """An English body may quote many requests in other languages, so it is English if what would be used of it is."""
    if language_of(" ".join(each.text for each in statements(skill.name, skill.body))) == "English":
        return "English"
    return language_of(read_outline(skill.body).scope_text()) or "English"


def _proposal_inputs(brief: Brief) -> dict[str, Any]:
    return {
        "skill_body": body_excerpt(brief.skill.body),
        "neighbours": neighbour_lines(brief.skill, brief.neighbours, " ".join(one.instead for one in brief.train)),
        "current_text": brief.current,
        "results": _result_lines(brief.train),
        "earlier_attempts": attempt_lines(brief.attempts),
        "length": length_rule(brief.max_chars, brief.shown_chars),
    }


def _read_description(signature: Any, skill: Skill, length: str, hard_limit: int | None, outputs: Outputs) -> str:
    headings = [heading for heading, _ in _RESULT_SECTIONS.values()]
    instructions = "\n".join([signature.instructions, DATA_RULE, length, *headings])
    text = clean_description(outputs["description"], original=skill.description, instructions=instructions)
    if hard_limit is not None and len(text) > hard_limit:
        raise Refused(f"has {len(text)} characters, over the limit of {hard_limit}")
    return text


def _without_rambling(text: str, skill: Skill) -> str:
    """End a text at its "Not for" sentence, as the prompt asks. A small model goes on with steps and invented limits.

    A later exclusion stays if the author has used all its words, and so does a later sentence on when to use the skill.
    """
    sentences, known = whole_sentences(text), set(stems(f"not {skill.description} {skill.body}"))
    end = next((place + 1 for place, each in enumerate(sentences) if place and is_exclusion(each)), len(sentences))
    later = (
        each
        for each in sentences[end:]
        if (known.issuperset(stems(each)) if is_exclusion(each) else each.startswith("Use "))
    )
    return " ".join([*sentences[:end], *later])


def _result_lines(results: Sequence[TrainResult]) -> str:
    """Train results for a prompt, failures first, with a count of those that there was no room for."""
    lines = []
    for kind, (heading, room) in _RESULT_SECTIONS.items():
        rows = [_result_line(one) for one in results if (one.should_trigger, one.failed) == kind]
        shown = rows_within(rows, room)
        more = [f"(and {len(rows) - len(shown)} more)"] if len(shown) < len(rows) else []
        lines += [heading, *shown, *more] if rows else []
    return "\n".join(lines) or "None."


def _result_line(result: TrainResult) -> str:
    instead = f" [instead: {clip_at_word(result.instead, 80)}]" if result.failed and result.instead else ""
    return f"- {query_excerpt(result.query, result.history, _QUERY_CHARS)}{instead}"


@cache
def _propose_signature() -> Any:
    import dspy

    class ProposeDescription(dspy.Signature):  # type: ignore[misc]
        """Write a better description for an agent's skill.

        An agent sees only the name and description of each skill when it decides whether to load one for a request. The
        description must make it load this skill for the requests that it serves, and for no others.

        - Say what the skill does, then add a sentence that starts "Use when" and lists the needs that call for it.
        - Cover the kind of need behind each missed request. Never quote a request: other requests will test your text.
        - If requests loaded it wrongly, or belong to a neighbour, end with a sentence that starts "Not for".
        - Claim only what the skill's body supports, and keep the limits that its author set.
        - Differ from each earlier attempt. Write one plain paragraph, in the language of the current text.
        """

        skill_name: str = dspy.InputField()
        skill_body: str = dspy.InputField(desc="its instructions, perhaps abridged")
        neighbours: str = dspy.InputField(desc="other installed skills")
        results: str = dspy.InputField(desc="what the agent did with test requests under the current text")
        earlier_attempts: str = dspy.InputField()
        # Near the end, since a small model takes its form from the last text that it read.
        current_text: str = dspy.InputField(desc="the description to improve")
        length: str = dspy.InputField()
        description: str = dspy.OutputField(
            desc='one short paragraph: what the skill does, then "Use when" and the needs'
        )

    return ProposeDescription


@cache
def _repair_signature() -> Any:
    import dspy

    class RepairDescription(dspy.Signature):  # type: ignore[misc]
        """Mend the wording of a skill's description, from which clauses were cut to save room.

        An agent reads it to decide when to load the skill. Make the clipped text read well within the length given. Keep
        its key terms and its exclusions, and add no claim. Write one plain paragraph, in the same language.
        """  # noqa: E501

        skill_name: str = dspy.InputField()
        full_text: str = dspy.InputField(desc="the description before the cuts")
        clipped_text: str = dspy.InputField()
        length: str = dspy.InputField()
        description: str = dspy.OutputField(desc="the mended description and nothing else")

    return RepairDescription
