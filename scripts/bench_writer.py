"""Score the offline writer and offline shortening on queries that they did not see. All figures are offline estimates.

    python scripts/bench_writer.py CORPUS

CORPUS holds index.json, the skill folders and their normalized trigger sets. The last line counts the verdicts of the
whole `optimize` job, run on a copy of each skill that has a vague description. --show prints each of its drafts.
--only runs just the writer, or just the comparison of Optuna with the greedy pass that it starts from.
"""

import argparse
import contextlib
import json
import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from unittest import mock

from optimizer import api
from optimizer.base.errors import InputError
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.settings import OptimizeSettings
from optimizer.offline import shortening, subsets
from optimizer.offline.estimate import THRESHOLD, estimate
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.queries.split import Split, split_queries
from optimizer.scoring.confusion import Confusion, Vote
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.skills.read import load_skill
from optimizer.writer.descriptions import OfflineWriter
from optimizer.writer.protocol import Brief, NothingNew, TrainResult
from optimizer.writer.shorter import FINALISTS

VAGUE = "Helps with everyday tasks."
SHARES_OF_THE_LENGTH = (0.75, 0.5, 0.25)
MANY_PARTS = 15


def cases(corpus: Path) -> Iterator[tuple[Skill, Split, Path]]:
    """The skills whose sets can be split, each with the file of its set."""
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        if entry.get("normalized"):
            with contextlib.suppress(InputError):
                skill, file = load_skill(corpus / entry["skill_dir"]), corpus / entry["normalized"]
                yield skill, split_queries(load_trigger_set(skill, [file]).queries), file


def loads(skill: Skill, queries: Sequence[Query]) -> list[bool]:
    return [score >= THRESHOLD for score in estimate(skill.name, skill.description, [query.text for query in queries])]


def accuracy(skill: Skill, queries: Sequence[Query]) -> float:
    pairs = zip(queries, loads(skill, queries), strict=True)
    return Confusion.of(Vote(query.group, query.should_trigger, got) for query, got in pairs).balanced_accuracy or 0


def proposal(skill: Skill, split: Split) -> str | None:
    train = tuple(map(TrainResult.of, split.train, loads(skill, split.train)))
    try:
        return OfflineWriter().propose(Brief(skill, skill.description, train), 1)[0].description
    except NothingNew:
        return None


@dataclass(frozen=True)
class FoundFront:
    """What one way of searching found for one skill."""

    skill: Skill
    losses: Mapping[str, float]
    finalists: Sequence[str]

    @classmethod
    def of(cls, skill: Skill, split: Split) -> "FoundFront":
        losses = shortening.best_cuts(skill, split.train, seed=0)
        return cls(skill, losses, list(shortening.finalists(skill, losses, MAX_DESCRIPTION_CHARS, FINALISTS)))

    def within(self, share: float) -> str | None:
        room = share * len(self.skill.description)
        return max((text for text in self.losses if len(text) <= room), key=len, default=None)

    def hypervolume(self) -> float:
        """The area under the front: the mean, over every length, of 1 less the least loss within it."""
        chars = len(self.skill.description)
        fitting = ([loss for text, loss in self.losses.items() if len(text) <= room] for room in range(chars))
        return fmean(1 - min(losses, default=1) for losses in fitting)


def at_random(size: int, parents: Sequence[subsets.Subset], judge: subsets.Judge, seed: int) -> None:
    """As many subsets as Optuna breeds, of all sizes alike, to show what the breeding adds to mere trying."""
    chance, count = random.Random(seed), subsets.GENERATIONS * min(len(parents), subsets.MOST_CHILDREN)
    judge([frozenset(chance.sample(range(size), chance.randint(1, size))) for _ in range(count)])


def compare_searches(real: Sequence[tuple[Skill, Split]]) -> None:
    """Shorten each skill by the greedy pass alone, and then with each way of going on from it."""
    greedy: list[FoundFront] = []
    for title, go_on in (("Greedy pass", lambda *_: None), ("Random subsets", at_random), ("Optuna", subsets.breed)):
        started = time.process_time()
        with mock.patch.object(subsets, "breed", go_on):
            fronts = [FoundFront.of(skill, split) for skill, split in real]
        seconds, greedy = (time.process_time() - started) / len(real), greedy or fronts
        pairs = list(zip(fronts, greedy, strict=True))
        print(
            f"{title}: hypervolume {fmean(each.hypervolume() for each in fronts):.3f}, above the greedy pass's for "
            f"{sum(new.hypervolume() > old.hypervolume() for new, old in pairs)} of {len(real)} skills; other "
            f"finalists for {sum(new.finalists != old.finalists for new, old in pairs)}; {seconds:.2f} s of CPU a skill"
        )
        many = [each for each in fronts if len(shortening.Cuttable.of(each.skill.description).spans) >= MANY_PARTS]
        volume = fmean(each.hypervolume() for each in many) if many else 0
        print(f"  With {MANY_PARTS} or more parts to cut: hypervolume {volume:.3f} for {len(many)} skills")
        for share in SHARES_OF_THE_LENGTH:
            cut = [(f, split, text) for f, (_, split) in zip(fronts, real, strict=True) if (text := f.within(share))]
            before = fmean(accuracy(front.skill, split.held_out) for front, split, _ in cut)
            after = fmean(accuracy(front.skill.with_description(text), split.held_out) for front, split, text in cut)
            print(
                f"  At {share:.0%} of the length: a text for {len(cut)} skills, with a loss of "
                f"{fmean(front.losses[text] for front, _, text in cut):.3f}; their held-out balanced accuracy goes "
                f"from {before:.3f} to {after:.3f}"
            )


def optimized(skill: Skill, queries: Path) -> OptimizeResult:
    """What `optimize --client offline` gives for the skill, alone and under the vague description."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, skill.folder.name)
        folder.mkdir()
        text = f"---\nname: {json.dumps(skill.name)}\ndescription: {VAGUE}\n---\n{skill.body}"
        (folder / "SKILL.md").write_text(text, encoding="utf-8")
        values = {"skill": folder, "queries": [queries], "client": ["offline"], "workspace": Path(temporary, "runs")}
        return api.optimize(OptimizeSettings.parse("optimize", values, None))


def score_writer(found: Sequence[tuple[Skill, Split, Path]], *, show: bool) -> None:
    real = [(skill, split) for skill, split, _ in found]
    vague = [(skill.with_description(VAGUE), split) for skill, split in real]
    for title, subjects in (("Rewrite the author's description", real), ("Rewrite a vague description", vague)):
        started = time.process_time()
        written = [(skill, split, text) for skill, split in subjects if (text := proposal(skill, split))]
        seconds = (time.process_time() - started) / len(subjects)
        before = fmean(accuracy(skill, split.held_out) for skill, split, _ in written)
        after = fmean(accuracy(skill.with_description(text), split.held_out) for skill, split, text in written)
        print(
            f"{title}: a text for {len(written)} of {len(subjects)} skills; their held-out balanced accuracy goes "
            f"from {before:.2f} to {after:.2f}; {seconds:.2f} s of CPU a skill"
        )
    drafts = [result for skill, _, file in found if (result := optimized(skill, file)).verdict == "draft"]
    for draft in drafts if show else ():
        print(f"{draft.skill.name}: {draft.description}")
    better = sum(draft.gain is not None and draft.gain.measured > 0 for draft in drafts)
    print(f"A vague description ends in a draft for {len(drafts)} of {len(found)} skills, {better} better on held-out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--only", choices=["writer", "shortening"])
    arguments = parser.parse_args()
    found = list(cases(arguments.corpus))
    real = [(skill, split) for skill, split, _ in found]
    FoundFront.of(*real[0])  # Pays for the imports.
    if arguments.only != "writer":
        compare_searches(real)
    if arguments.only != "shortening":
        score_writer(found, show=arguments.show)


if __name__ == "__main__":
    main()
