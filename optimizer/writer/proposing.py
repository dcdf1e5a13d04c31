"""The prompt that asks a model for a skill's description, and the reading of its reply."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from optimizer.base.text import clip_at_word
from optimizer.base.words import copied_phrases, stems
from optimizer.offline.prose import whole_sentences
from optimizer.offline.sentences import is_exclusion
from optimizer.skills.model import Skill
from optimizer.writer.evidence import ResultGroup, ResultRow, Results, attempt_lines, result_lines
from optimizer.writer.excerpts import PromptSize, body_excerpt, neighbour_lines
from optimizer.writer.protocol import Brief, Strategy, TrainResult, Written
from optimizer.writer.replies import DATA_RULE, Prose, Refused
from optimizer.writer.strategies import COMPACT_STRATEGIES, STRATEGIES, failure_of

_FAILURE_HEADINGS = {
    "unaided": "Missed (should load the skill, but the agent loaded none):",
    "taken": "Taken (should load the skill, but the agent loaded another):",
    "loaded_wrongly": "Loaded wrongly (should not load it, but did):",
}
_OTHER_HEADINGS = {
    (True, True): "Must go on loading it:",
    (False, False): "Must go on not loading it:",
    (True, None): "Should load it, and not tried with this text:",
    (False, None): "Should not load it, and not tried with this text:",
}
_COMPACT_LENGTH = "At most {} characters. Aim for {} words, in one paragraph with no steps or lists."
_ECHO_WORDS = 8
_FEWEST_PROMPT_WORDS = 4
_CHARS_PER_WORD = 8
"""With its space an English word has about six, so this leaves a margin for a model that overshoots."""
_USUAL_WORDS = 70
_QUOTED_CHARS = 200


def proposal_inputs(brief: Brief, size: PromptSize) -> dict[str, str]:
    """All the inputs but the strategy. The two descriptions are always whole, and the body gets what the rest leave."""
    skill, length = brief.skill, length_rule(brief.max_chars, brief.skill.description, size, brief.shown_chars)
    original = "It is the current text." if brief.current == skill.description else skill.description
    size = size.less(original, brief.current, length)
    beside_body = size.beside(skill.body, least=0.6)
    results = train_lines(brief.train, beside_body.part(0.6))
    takers = {name for one in brief.train for name in one.taken_by}
    for_neighbours = beside_body.less(results.text).part(0.5 if brief.attempts else 1)
    neighbours = neighbour_lines(skill, brief.neighbours, for_neighbours, takers)
    attempts = attempt_lines(brief.attempts, results.numbers, beside_body.less(results.text, neighbours))
    body = body_excerpt(skill.body, size.part(0.4) if size.compact else size.less(results.text, neighbours, attempts))
    return {
        "skill_name": skill.name,
        "skill_body": body,
        "original_text": original,
        "neighbours": neighbours,
        "results": results.text,
        "earlier_attempts": attempts,
        "current_text": brief.current,
        "length": length,
    }


def train_lines(train: Sequence[TrainResult], size: PromptSize) -> Results:
    """Train results for a prompt. Failures come first. In each section real requests lead, and drafts come last."""

    def row(one: TrainResult) -> ResultRow:
        remarks = [] if size.compact else ["drafted"] if one.drafted else ["a real request"] if one.real else []
        if one.failed and one.instead not in ("", "loaded no skill"):
            remarks.append(f"instead: {one.instead}")
        return ResultRow(one.query, one.history, "; ".join(remarks))

    train = sorted(train, key=lambda one: (one.drafted, not one.real))
    sections = [
        ResultGroup(heading, [row(one) for one in train if failure_of(one) == kind], failed=True)
        for kind, heading in _FAILURE_HEADINGS.items()
    ]
    sections += [
        ResultGroup(heading, [row(one) for one in train if (one.should_trigger, one.triggered) == kind], failed=False)
        for kind, heading in _OTHER_HEADINGS.items()
    ]
    return result_lines(sections, size)


def strategy_text(strategy: Strategy, size: PromptSize) -> str:
    if size.compact:
        return f"Write one short paragraph, and then stop. {COMPACT_STRATEGIES[strategy]}"
    return f"{strategy}: {STRATEGIES[strategy]}"


def length_rule(max_chars: int, original: str, size: PromptSize, shown_chars: int | None = None) -> str:
    """What a model is told of a description's length. Models count words better than characters."""
    if size.compact:  # Told only a limit, a small model copies out the body.
        words = min(min(max_chars, shown_chars or max_chars) // _CHARS_PER_WORD, usual_words(original))
        rule = _COMPACT_LENGTH.format(max_chars, max(words, 4))
    else:
        rule = (
            f"At most {max_chars} characters, which is about {max(max_chars // 7, 1)} English words. "
            "Take as many as the skill's whole scope needs, and no more."
        )
    if shown_chars and shown_chars < max_chars:
        rule += f" The agent is shown only the first {shown_chars} characters, so put what matters there."
    return rule


def usual_words(original: str) -> int:
    """The words that a small model is asked for. A broad skill needs as many as its author used."""
    return max(_USUAL_WORDS, len(original) // _CHARS_PER_WORD)


def most_tokens(original: str, size: PromptSize) -> int:
    """The most that a local model may write of one description. On a CPU each token takes half a second."""
    return min(2 * usual_words(original) + 20, 260) if size.compact else 400


def as_written(text: str, skill: Skill, signature: Any, size: PromptSize, unfinished: str = "") -> Written:
    """A model's description, with all that was cut from it. Raises `Refused` for an echo of the prompt."""
    kept, dropped = _without_rambling(text, skill) if size.compact else (text, [])
    refuse_echo(kept, skill, signature)
    if removed := clip_at_word(" ".join([*dropped, unfinished]), _QUOTED_CHARS):
        reason = "went on with more than a description" if dropped else "stopped in the middle of a sentence"
        return Written(kept, altered=f"The model's reply {reason}, so this was cut from it: “{removed}”")
    return Written(kept)


def refuse_echo(text: str, skill: Skill, signature: Any) -> None:
    prompt = "\n".join([signature.instructions, DATA_RULE, *_FAILURE_HEADINGS.values()])
    if copied_phrases(text, prompt, _ECHO_WORDS, original=skill.description):
        raise Refused("repeats the instructions")


def _without_rambling(text: str, skill: Skill) -> tuple[str, list[str]]:
    """A text up to its "Not for" sentence, and the rest. A small model goes on with steps and invented limits.

    A later exclusion stays if the author has used all its words, and so does a later sentence on when to use the skill.
    A sentence that retells the prompt goes wherever it is, unless it is the first.
    """
    sentences, known = whole_sentences(text), set(stems(f"not {skill.description} {skill.body}"))
    end = next((place + 1 for place, each in enumerate(sentences) if place and is_exclusion(each)), len(sentences))
    dropped = [
        each
        for each in sentences[end:]
        if not (known.issuperset(stems(each)) if is_exclusion(each) else each.startswith(("Use ", "Also use ")))
    ]
    dropped = [each for each in sentences[1:] if each in dropped or _retells_the_prompt(each, skill)]
    kept = [*sentences[:1], *(each for each in sentences[1:] if each not in dropped)]
    return " ".join(kept) if dropped else text, dropped


def _retells_the_prompt(sentence: str, skill: Skill) -> bool:
    """Such as "Aim for one paragraph, in under 1024 characters"."""
    words = set(stems(sentence))
    prompts = words & set(stems(f"{_COMPACT_INSTRUCTIONS} {_COMPACT_LENGTH}")) - set(stems(skill.description))
    return len(prompts) >= max(len(words) / 2, _FEWEST_PROMPT_WORDS)


_COMPACT_INSTRUCTIONS = """Write a better description for an agent's skill.

An agent sees only the name and description of each skill when it decides whether to load one for a request. The
description must make it load this skill for the requests that it serves, and for no others.

- Cover the kind of need behind each missed request. Never quote a request: other requests will test your text.
- Claim only what the skill's body supports, and keep the uses and limits that its author gave.
- Write one plain paragraph, in the language of the current text and in the form that the strategy gives."""


@cache
def propose_signature(*, compact: bool) -> Any:
    import dspy

    class ProposeDescription(dspy.Signature):  # type: ignore[misc]
        """Write a better description for an agent's skill.

        An agent sees only the name and description of each skill when it decides whether to load one for a request. The
        description must make it load this skill for the requests that it serves, and for no others. The usual failure
        is an agent that does the task unaided, because nothing told it that the skill knows better.

        - Keep the author's whole scope: each use and each limit of the original, even one that no test request touches.
        - Claim only what the body or the original supports.
        - Work out why each failure happened, and cover the kind of need behind it. Never quote a request: other
          requests will test your text. A request marked as drafted was labelled by a model, so pass over one whose
          label the body contradicts.
        - Leave the neighbours' work to them.
        - Keep what helped in earlier attempts, avoid what broke requests, and repeat none of them.
        - Follow the strategy, in whatever form suits it. Other strategies are being tried beside yours.
        - Write one paragraph with no angle brackets, in the language of the original.
        """

        skill_name: str = dspy.InputField()
        skill_body: str = dspy.InputField(desc="its instructions")
        original_text: str = dspy.InputField(desc="the author's description")
        neighbours: str = dspy.InputField(desc="other installed skills")
        results: str = dspy.InputField(desc="what the agent did with test requests under the current text")
        earlier_attempts: str = dspy.InputField()
        # Near the end, since a small model takes its form from the last text that it read.
        current_text: str = dspy.InputField(desc="the description to improve")
        length: str = dspy.InputField()
        # Last, since the prompts of a batch differ only here, and what they begin with alike is read once.
        strategy: str = dspy.InputField()
        description: Prose = dspy.OutputField(desc="the new description and nothing else")

    return ProposeDescription.with_instructions(_COMPACT_INSTRUCTIONS) if compact else ProposeDescription
