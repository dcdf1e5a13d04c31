"""Score the check of a description's scope by its wording, on public skills whose descriptions are edited by rule.

    python scripts/bench_scope.py CORPUS

CORPUS holds index.json and the skill folders. Each edit either changes the scope, and should be reported, or does not.
"""

import argparse
import contextlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.words import content_words
from optimizer.offline.scope_changes import dropped_exclusions, dropped_uses, new_claims
from optimizer.offline.sentences import is_exclusion, read_scope, split_sentences
from optimizer.offline.statements import statements
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill

ADVICE = "Always invoke this skill before you start, even if the request looks like a plain edit. Do not work unaided."

Edit = Callable[[Skill, random.Random], str | None]


def load_skills(corpus: Path) -> Iterator[Skill]:
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        with contextlib.suppress(InputError):
            yield load_skill(corpus / entry["skill_dir"])


def without_a_sentence(*, exclusion: bool) -> Edit:
    def edit(skill: Skill, chance: random.Random) -> str | None:
        sentences = split_sentences(skill.description)
        fitting = [each for each in sentences[1:] if is_exclusion(each) == exclusion]
        gone = chance.choice(fitting) if fitting else None
        return gone and " ".join(each for each in sentences if each != gone)

    return edit


def without_an_item(skill: Skill, chance: random.Random) -> str | None:
    items = [item for each in read_scope(skill.description).offered for item in each.split(", ")[1:-1]]
    return " ".join(skill.description.split()).replace(f", {chance.choice(items)},", ",", 1) if items else None


def with_a_foreign_sentence(skills: Sequence[Skill]) -> Edit:
    def edit(skill: Skill, chance: random.Random) -> str | None:
        offered = read_scope(chance.choice([other for other in skills if other.name != skill.name]).description).offered
        return f"{chance.choice(offered).rstrip('.')}. {skill.description}" if offered else None

    return edit


def with_a_statement(skill: Skill, chance: random.Random) -> str | None:
    found = statements(skill.name, skill.body)
    return f"{chance.choice(found).text.rstrip('.')}. {skill.description}" if found else None


def reworded(share: float) -> Edit:
    """A stand-in for a paraphrase: this share of the offer's words become words that the skill does not have."""

    def edit(skill: Skill, chance: random.Random) -> str:
        scope = read_scope(skill.description)
        text = " ".join(scope.offered)
        for word in reversed(content_words(text)):
            if chance.random() < share:
                text = f"{text[: word.start]}zq{text[word.start :]}"
        return " ".join([text, *scope.excluded])

    return edit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    skills, chance = list(load_skills(arguments.corpus)), random.Random(arguments.seed)
    edits: dict[str, Edit] = {
        "A later sentence is removed": without_a_sentence(exclusion=False),
        "An exclusion is removed": without_a_sentence(exclusion=True),
        "One item of a list is removed": without_an_item,
        "Another skill's sentence is added": with_a_foreign_sentence(skills),
        "Harmless: advice on when to load is added": lambda skill, chance: f"{skill.description} {ADVICE}",
        "Harmless: a statement of the body is added": with_a_statement,
        "Harmless: one word in ten is replaced": reworded(0.1),
        "Harmless: one word in four is replaced": reworded(0.25),
    }
    for title, edit in edits.items():
        edited = [(skill, text) for skill in skills if (text := edit(skill, chance))]
        dropped = sum(bool(dropped_uses(*each) or dropped_exclusions(*each)) for each in edited) / len(edited)
        claimed = sum(bool(new_claims(*each)) for each in edited) / len(edited)
        print(f"{title}: of {len(edited)}, scope_dropped for {dropped:.0%} and claim_unsupported for {claimed:.0%}")


if __name__ == "__main__":
    main()
