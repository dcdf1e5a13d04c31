"""Score the offline writer and offline shortening on queries that they did not see. All figures are offline estimates.

    python scripts/bench_writer.py CORPUS

CORPUS holds index.json, the skill folders and their normalized trigger sets.
"""

import argparse
import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from optimizer.base.errors import InputError
from optimizer.offline.estimate import THRESHOLD, estimate
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.queries.split import Split, split_queries
from optimizer.scoring.confusion import Confusion, Vote
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill
from optimizer.writer.descriptions import OfflineWriter, shorter_versions
from optimizer.writer.protocol import Brief, NothingNew, Observed

VAGUE = "Helps with everyday tasks."


def cases(corpus: Path) -> Iterator[tuple[Skill, Split]]:
    """The skills whose sets can be split."""
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        if entry.get("normalized"):
            with contextlib.suppress(InputError):
                skill = load_skill(corpus / entry["skill_dir"])
                yield skill, split_queries(load_trigger_set(skill, [corpus / entry["normalized"]]).queries)


def loads(skill: Skill, queries: Sequence[Query]) -> list[bool]:
    return [score >= THRESHOLD for score in estimate(skill.name, skill.description, [query.text for query in queries])]


def accuracy(skill: Skill, queries: Sequence[Query]) -> float:
    pairs = zip(queries, loads(skill, queries), strict=True)
    return Confusion.of(Vote(query.group, query.should_trigger, got) for query, got in pairs).balanced_accuracy or 0


def proposal(skill: Skill, split: Split) -> str | None:
    observed = {query.key: Observed(got) for query, got in zip(split.train, loads(skill, split.train), strict=True)}
    try:
        return OfflineWriter().propose(Brief.of(skill, split, observed))
    except NothingNew:
        return None


def halved(skill: Skill, split: Split) -> str | None:
    versions = shorter_versions(skill, split.train, len(skill.description) // 2, OfflineWriter(), count=1)
    return versions[0].description if versions else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    real = list(cases(parser.parse_args().corpus))
    vague = [(skill.with_description(VAGUE), split) for skill, split in real]
    halved(*real[0])  # Pays for the imports.
    for title, write, subjects in (
        ("Rewrite the author's description", proposal, real),
        ("Rewrite a vague description", proposal, vague),
        ("Shorten to half the length", halved, real),
    ):
        started = time.process_time()
        written = [(skill, split, text) for skill, split in subjects if (text := write(skill, split))]
        seconds = (time.process_time() - started) / len(subjects)
        before = fmean(accuracy(skill, split.held_out) for skill, split, _ in written)
        after = fmean(accuracy(skill.with_description(text), split.held_out) for skill, split, text in written)
        print(
            f"{title}: a text for {len(written)} of {len(subjects)} skills; their held-out balanced accuracy goes "
            f"from {before:.2f} to {after:.2f}; {seconds:.2f} s of CPU a skill"
        )


if __name__ == "__main__":
    main()
