"""Check a winning description for scope that it dropped, and for claims that nothing supports.

The test queries cover only a part of what a skill is for, so a text can win on them and still lose the rest.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import Error, Interrupted
from optimizer.base.words import plain, stems
from optimizer.clients.protocol import Client
from optimizer.offline.scope_changes import dropped_exclusions, dropped_uses, new_claims
from optimizer.offline.sentences import read_scope
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.writer.engine import MAX_TRIES, Outputs, predict
from optimizer.writer.excerpts import ABRIDGED, PromptSize, body_excerpt
from optimizer.writer.replies import Refused

MOST_SCOPE_CALLS = MAX_TRIES
"""The most writer calls that `check_scope` makes. It usually makes one, and none without a paid writer."""

_BY_WORDING = "This comes from comparing words, which cannot tell a synonym from a change."


class _ScopeChanges(NamedTuple):
    uses: Sequence[str]
    exclusions: Sequence[str]
    claims: Sequence[str]


def check_scope(skill: Skill, description: str, writer: Client | None, runner: Runner) -> list[Notice]:
    """Notices of what `description` lacks of `skill.description`, and of what it claims beyond the skill.

    A paid writer is asked. With any other, or where it gives no usable answer, the words are compared. Only an
    interruption is raised.
    """
    if plain(description) == plain(skill.description):
        return []
    method = _BY_WORDING
    if writer and writer.info.paid:
        try:
            return _notices(_ask(skill, description, writer, runner), f"This is the reading of {writer.info.label}.")
        except Interrupted:
            raise
        except Error as error:
            runner.monitor.note(f"The new description's scope is checked by its words alone. {error.message}")
            method = f"{writer.info.label} gave no usable answer. {_BY_WORDING}"
    by_wording = (find(skill, description) for find in (dropped_uses, dropped_exclusions, new_claims))
    return _notices(_ScopeChanges(*by_wording), method)


def _notices(found: _ScopeChanges, method: str) -> list[Notice]:
    dropped = [*(f"Use: {text}" for text in found.uses), *(f"Exclusion: {text}" for text in found.exclusions)]
    notices = [
        notice(
            "scope_dropped",
            f"The new description may have dropped a part of the original's scope. {method}",
            "Put back what still matters, or add queries for it and search again.",
            dropped,
        ),
        notice(
            "claim_unsupported",
            f"The new description may claim something that neither the body nor the original says. {method}",
            "Take out what the skill does not do.",
            found.claims,
        ),
    ]
    return [each for each in notices if each.evidence]


def _ask(skill: Skill, description: str, writer: Client, runner: Runner) -> _ScopeChanges:
    body = body_excerpt(skill.body, PromptSize.of(writer, runner).less(skill.description, description))

    def read(outputs: Outputs) -> _ScopeChanges:
        uses, exclusions = (
            _quotations(outputs[name], skill.description, "the original text")
            for name in ("dropped_uses", "dropped_exclusions")
        )
        claims = _quotations(outputs["unsupported_claims"], description, "the new text")
        # What both texts have word for word is neither dropped nor new, whatever the model says.
        offered, excluded = map(" ".join, read_scope(description))
        uses = [text for text in uses if not _is_in(text, offered)]
        exclusions = [text for text in exclusions if not _is_in(text, excluded)]
        claims = [text for text in claims if not _is_in(text, skill.description)]
        if body.endswith(ABRIDGED):  # The support may be in a part that the model did not see.
            claims = [text for text in claims if not set(stems(text)) <= set(stems(skill.body))]
        return _ScopeChanges(uses, exclusions, claims)

    inputs = {"skill_body": body, "original_text": skill.description, "new_text": description}
    return predict(_signature(), writer, runner, inputs, read=read, insist=False)


def _quotations(quoted: Sequence[str], source: str, called: str) -> list[str]:
    """The different quotations in a list. Raises `Refused` if one is not in its source."""
    texts = [" ".join(text.split()) for text in quoted if plain(text).strip() not in ("", "none", "...")]
    if invented := next((text for text in texts if not _is_in(text, source)), None):
        raise Refused(f"quotes {invented[:80]!r}, which {called} does not have word for word")
    return list(dict.fromkeys(texts))


def _is_in(phrase: str, text: str) -> bool:
    return f" {plain(phrase)} " in f" {plain(text)} "


@cache
def _signature() -> Any:
    import dspy

    class CheckScope(dspy.Signature):  # type: ignore[misc]
        """Compare the new description of an agent's skill with the one that its author wrote.

        An agent reads the description to decide whether to load the skill. Report only what would change that decision
        for some request. Other words for the same thing, a wider phrase that covers it, a dropped example of a use that
        remains, and advice on when to load the skill are no findings. Most lists are empty.

        Each item is a short phrase, copied word for word, with no comment.
        """

        skill_body: str = dspy.InputField(desc="its instructions")
        original_text: str = dspy.InputField()
        new_text: str = dspy.InputField()
        dropped_uses: list[str] = dspy.OutputField(
            desc="phrases of the original text that name a use which the new text no longer covers"
        )
        dropped_exclusions: list[str] = dspy.OutputField(
            desc="phrases of the original text that turn away requests which the new text no longer keeps out"
        )
        unsupported_claims: list[str] = dspy.OutputField(
            desc="phrases of the new text that state a use or a limit which neither the body nor the original supports"
        )

    return CheckScope
