"""The writer that asks a language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from optimizer.clients.protocol import Client
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.debris import clean_description
from optimizer.writer.engine import predict
from optimizer.writer.excerpts import body_excerpt, clip, neighbour_lines
from optimizer.writer.protocol import Attempt, Brief, TrainResult
from optimizer.writer.replies import DATA_RULE, Refused

_USUAL_CHARS = 560
_QUERY_CHARS = 240
_MAX_ATTEMPTS = 4
_ATTEMPT_CHARS = 400
# By label and whether the query failed: the heading, and the characters it may fill. Failures teach the most.
_RESULT_SECTIONS = {
    (True, True): ("Missed (should load the skill, but did not):", 1500),
    (False, True): ("Loaded wrongly (should not load it, but did):", 1200),
    (True, False): ("Must go on loading it:", 500),
    (False, False): ("Must go on not loading it:", 500),
}


@dataclass(frozen=True)
class ModelWriter:
    client: Client
    runner: Runner

    def propose(self, brief: Brief) -> str:
        from optimizer.writer.signatures import ProposeDescription

        return self._describe(
            ProposeDescription,
            brief.skill,
            skill_body=body_excerpt(brief.skill.body),
            neighbours=neighbour_lines(brief.skill, brief.neighbours, " ".join(one.instead for one in brief.train)),
            current_text=brief.current,
            results=result_lines(brief.train),
            earlier_attempts=attempt_lines(brief.attempts),
            length=length_rule(brief.max_chars, brief.shown_chars),
        )

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        from optimizer.writer.signatures import RepairDescription

        return self._describe(
            RepairDescription,
            skill,
            hard_limit=max_chars,
            full_text=skill.description,
            clipped_text=clipped,
            length=length_rule(max_chars),
        )

    def _describe(self, signature: Any, skill: Skill, *, hard_limit: int | None = None, **inputs: str) -> str:
        def read(outputs: dict[str, Any]) -> str:
            instructions = "\n".join([signature.instructions, DATA_RULE, inputs["length"], *_headings()])
            text = clean_description(outputs["description"], original=skill.description, instructions=instructions)
            if hard_limit is not None and len(text) > hard_limit:
                raise Refused(f"has {len(text)} characters, over the limit of {hard_limit}")
            return text

        description: str = predict(signature, self.client, self.runner, read=read, skill_name=skill.name, **inputs)
        return description


def result_lines(results: Sequence[TrainResult]) -> str:
    """Train results for a prompt, failures first, with a count of those that there was no room for."""
    lines = []
    for kind, (heading, room) in _RESULT_SECTIONS.items():
        rows = [_result_line(one) for one in results if (one.should_trigger, one.failed) == kind]
        shown = [row for place, row in enumerate(rows) if sum(map(len, rows[:place])) < room]
        more = [f"(and {len(rows) - len(shown)} more)"] if len(shown) < len(rows) else []
        lines += [heading, *shown, *more] if rows else []
    return "\n".join(lines) or "None."


def attempt_lines(attempts: Sequence[Attempt]) -> str:
    """The latest attempts for a prompt. They are numbered, so that no two rounds of a search ask the same thing."""
    lines = []
    for number, attempt in list(enumerate(attempts, 1))[-_MAX_ATTEMPTS:]:
        score = "" if attempt.train_score is None else f"scored {attempt.train_score:.0%}"
        outcome = "; ".join(filter(None, [score, attempt.refusal])) or "not scored"
        lines.append(f"Attempt {number} ({outcome}): {clip(attempt.description, _ATTEMPT_CHARS)}")
    return "\n".join(lines) or "None."


def length_rule(max_chars: int, shown_chars: int | None = None) -> str:
    # Models count sentences and words better than characters. Told only a limit, a small one copies out the body.
    words = max(min(max_chars, shown_chars or max_chars, _USUAL_CHARS) // 8, 4)
    rule = f"At most {max_chars} characters. Aim for {words} words, in one to four sentences, with no steps or lists."
    if shown_chars and shown_chars < max_chars:
        rule += f" The agent is shown only the first {shown_chars} characters, so put what matters there."
    return rule


def _result_line(result: TrainResult) -> str:
    instead = f" [instead: {clip(result.instead, 80)}]" if result.failed and result.instead else ""
    return f"- {clip(result.query, _QUERY_CHARS)}{instead}"


def _headings() -> list[str]:
    return [heading for heading, _ in _RESULT_SECTIONS.values()]
