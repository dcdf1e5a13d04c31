"""Score the offline writer and offline shortening on queries that they did not see. All figures are offline estimates.

    python scripts/bench_writer.py CORPUS

CORPUS holds index.json, the skill folders and their normalized trigger sets. The last line counts the verdicts of the
whole `optimize` job, run on a copy of each skill that has a vague description. --show prints each of its drafts.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from optimizer import api
from optimizer.base.errors import InputError
from optimizer.jobs.optimize import OptimizeResult
from optimizer.jobs.settings import OptimizeSettings
from optimizer.offline.estimate import THRESHOLD, estimate
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.queries.split import Split, split_queries
from optimizer.scoring.confusion import Confusion, Vote
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill
from optimizer.writer.descriptions import OfflineWriter
from optimizer.writer.protocol import Brief, NothingNew, Observed
from optimizer.writer.shorter import shorter_versions

VAGUE = "Helps with everyday tasks."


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
    observed = {query.key: Observed(got) for query, got in zip(split.train, loads(skill, split.train), strict=True)}
    try:
        return OfflineWriter().propose(Brief.of(skill, split, observed))
    except NothingNew:
        return None


def halved(skill: Skill, split: Split) -> str | None:
    versions = shorter_versions(skill, split.train, len(skill.description) // 2, OfflineWriter(), count=1)
    return versions[0].description if versions else None


def optimized(skill: Skill, queries: Path) -> OptimizeResult:
    """What `optimize --client offline` gives for the skill, alone and under the vague description."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, skill.folder.name)
        folder.mkdir()
        text = f"---\nname: {json.dumps(skill.name)}\ndescription: {VAGUE}\n---\n{skill.body}"
        (folder / "SKILL.md").write_text(text, encoding="utf-8")
        values = {"skill": folder, "queries": [queries], "client": ["offline"], "workspace": Path(temporary, "runs")}
        return api.optimize(OptimizeSettings.parse("optimize", values, None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    found = list(cases(arguments.corpus))
    real = [(skill, split) for skill, split, _ in found]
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
    drafts = [result for skill, _, file in found if (result := optimized(skill, file)).verdict == "draft"]
    for draft in drafts if arguments.show else ():
        print(f"{draft.skill.name}: {draft.description}")
    better = sum(draft.gain is not None and draft.gain.measured > 0 for draft in drafts)
    print(f"A vague description ends in a draft for {len(drafts)} of {len(found)} skills, {better} better on held-out")


if __name__ == "__main__":
    main()
