"""Run the whole search on the local model, and score its result on queries that it never saw.

    python scripts/bench_local_search.py CORPUS [--only NUMBER ...]

These are a local model's figures, and not an agent's behaviour. CORPUS is as for bench_writer.py, and docs/local.md
gives the method. All of the model's work is journaled in --workspace, so a run that is stopped goes on, and several
processes can share the skills out with --only.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from optimizer import api
from optimizer.base.workspace import Workspace
from optimizer.cli.monitor import TerminalMonitor
from optimizer.jobs.settings import EvalSettings, OptimizeSettings
from optimizer.queries.export import save_drafts
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.queries.split import split_queries
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill
from optimizer.trials.runner import Runner
from optimizer.writer.descriptions import open_writer
from optimizer.writer.protocol import Brief

SKILLS = 6
NAME = "helper"
WORDS_KEPT = 6
OF_EACH_LABEL = range(8, 13)
TEXTS = ("Author's", "Weakened", "One plain rewrite", "The search")


def chosen(corpus: Path) -> Iterator[tuple[str, Skill, Sequence[Query]]]:
    """In a seeded order, one skill of each repository that has one with about 20 queries."""
    entries = [
        each for each in json.loads((corpus / "index.json").read_text(encoding="utf-8")) if each.get("normalized")
    ]
    random.Random(0).shuffle(entries)
    repositories = set()
    for entry in entries:
        skill = load_skill(corpus / entry["skill_dir"])
        queries = load_trigger_set(skill, [corpus / entry["normalized"]]).queries
        should = sum(query.should_trigger for query in queries)
        if entry["repo"] not in repositories and should in OF_EACH_LABEL and len(queries) - should in OF_EACH_LABEL:
            repositories.add(entry["repo"])
            yield entry["repo"], skill, queries


def score(skill: Skill, queries: Sequence[Query], folder: Path, model: str) -> tuple[list[float], str]:
    """The balanced accuracy of each of `TEXTS` on half of the queries, and what the search did with the other half."""
    name = re.compile(re.escape(skill.name).replace(r"\-", "[- ]") if "-" in skill.name else f"`{skill.name}`", re.I)
    authors, body = (name.sub(NAME, text) for text in (skill.description, skill.body))
    weakened = " ".join(authors.split()[:WORDS_KEPT]).rstrip(".,:;") + "."
    copy, halves = folder / NAME, split_queries(queries, holdout=0.5)
    copy.mkdir(parents=True, exist_ok=True)
    (copy / "SKILL.md").write_text(f"---\nname: {NAME}\ndescription: {json.dumps(weakened)}\n---\n{body}", "utf-8")
    save_drafts(halves.train, seen := folder / "seen.json")
    save_drafts(halves.held_out, unseen := folder / "unseen.json")

    monitor, common = TerminalMonitor(), {"skill": copy, "client": (model,), "yes": True}
    result = api.optimize(settings := OptimizeSettings(queries=(seen,), **common), monitor)
    with Runner("rewrite", settings, Workspace.beside(copy), monitor) as runner:
        weak = load_skill(copy)
        [plain] = open_writer(runner.clients[0], runner).propose(Brief(weak, weak.description, ()), 1)

    def accuracy(text: str) -> float:
        measured = api.evaluate(EvalSettings(queries=(unseen,), description=text, runs=1, **common), monitor)
        return measured.results[0].balanced_accuracy or 0

    texts = authors, weakened, plain.description, result.description
    (folder / "texts.json").write_text(json.dumps(dict(zip(TEXTS, texts, strict=True)), indent=2), "utf-8")
    drafts = len(result.drafts.split.train + result.drafts.split.held_out) if result.drafts else 0
    return list(map(accuracy, texts)), f"`{result.verdict}`, with {drafts} drafts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", type=int, action="append", help=f"a skill's number, from 1 to {SKILLS}")
    parser.add_argument("--client", default="local")
    parser.add_argument("--workspace", type=Path, default=Path("bench-workspace"))
    options = parser.parse_args()
    print(f"| Skill | {' | '.join(TEXTS)} | Its verdict |\n{'|---' * (len(TEXTS) + 2)}|")
    rows = []
    for number, (repository, skill, queries) in zip(range(1, SKILLS + 1), chosen(options.corpus), strict=False):
        if not options.only or number in options.only:
            scores, verdict = score(skill, queries, options.workspace / f"search-{number}", options.client)
            rows.append(scores)
            cells = " | ".join(f"{each:.2f}" for each in scores)
            print(f"| {skill.name} ({repository}) | {cells} | {verdict} |", flush=True)
    print(f"| Mean | {' | '.join(f'{fmean(each):.2f}' for each in zip(*rows, strict=True))} | |")


if __name__ == "__main__":
    main()
