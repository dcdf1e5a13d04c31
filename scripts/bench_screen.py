"""Measure the catalog screen: how well it ranks neighbours, and its time and memory on large catalogs.

    python scripts/bench_screen.py DATA [--only ranking|speed]

DATA holds big-catalog.jsonl, with a {name, description} a line, and corpus/ as bench_offline.py reads it, where an
entry's `trigger_file` is the authors' own file. Exits 1 where a bound on time or memory is missed.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.feature_extraction.text import TfidfVectorizer

from optimizer.base.safe_yaml import load_yaml
from optimizer.jobs.catalog.screen import PER_SKILL, THRESHOLD, screen
from optimizer.offline.sentences import read_scope
from optimizer.queries.model import Query
from optimizer.skills.discover import find_skills
from optimizer.skills.model import Skill

Queries = Mapping[Path, Sequence[Query]]

IMPORT = "import sklearn"
PROGRAM = Path(sys.executable).with_name("optimize-description")


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings(part)


def named_neighbours(file: Path, skill: Skill, others: Sequence[Skill]) -> set[int]:
    """The skills that a trigger file names: as a field's whole value, or by a hyphenated name in a query or note."""
    text = file.read_text(encoding="utf-8-sig")
    parse = {".json": json.loads, ".yaml": lambda text: load_yaml(text, file)}.get(file.suffix, str)
    values = set(strings(parse(text)))
    named = values | {name for value in values for name in re.findall(r"\w+(?:-\w+)+", value)}
    return {at for at, other in enumerate(others) if other.name in named and other.name != skill.name}


def screen_scores(skills: Sequence[Skill], queries: Queries) -> Any:
    position = {skill.folder: at for at, skill in enumerate(skills)}
    scores = np.zeros((len(skills), len(skills)))
    for collision in screen(skills, queries, threshold=0, per_skill=len(skills)):
        first, second = (position[path] for path in collision.paths)
        scores[first, second] = scores[second, first] = collision.score
    return scores


def tfidf_scores(texts: Sequence[str]) -> Any:
    vectors = TfidfVectorizer(stop_words="english").fit_transform(texts)
    return (vectors @ vectors.T).toarray()


def bench_ranking(corpus: Path) -> None:
    """Each repository is one catalog. The screen never gets a near miss, a note or a routing field."""
    found = {skill.folder: skill for skill in find_skills([corpus]).skills}
    repositories = defaultdict(list)
    for entry in json.loads((corpus / "index.json").read_text(encoding="utf-8")):
        if skill := found.get((corpus / entry["skill_dir"]).resolve()):
            repositories[entry["repo"]].append((skill, entry))
    figures, flagged, counts = defaultdict(list), defaultdict(list), {}
    for repository, members in repositories.items():
        skills = [skill for skill, _ in members]
        labelled = [(at, skill, entry) for at, (skill, entry) in enumerate(members) if entry.get("normalized")]
        named = {at: named_neighbours(corpus / entry["trigger_file"], skill, skills) for at, skill, entry in labelled}
        if not any(named.values()):
            continue
        counts[repository] = sum(map(len, named.values()))
        positives = {
            skill.folder: [
                Query(text=row["query"], should_trigger=True)
                for row in json.loads((corpus / entry["normalized"]).read_text(encoding="utf-8"))
                if row["should_trigger"]
            ]
            for _, skill, entry in labelled
        }
        methods = {
            "word TF-IDF": tfidf_scores([f"{s.name} {s.description}" for s in skills]),
            "word TF-IDF, no exclusions": tfidf_scores(
                [" ".join([s.name, *read_scope(s.description).offered]) for s in skills]
            ),
            "screen, descriptions": screen_scores(skills, {}),
            "screen, with positives": screen_scores(skills, positives),
        }
        for method, scores in methods.items():
            np.fill_diagonal(scores, -1)
            for at, neighbours in named.items():
                if neighbours:
                    ranks = rankdata(-scores[at], method="max")[sorted(neighbours)]
                    figures[method].append((1 / ranks.min(), (ranks <= 5).mean()))
                    flagged[method] += [(s >= THRESHOLD, to in neighbours) for to, s in enumerate(scores[at]) if s >= 0]
    print(f"{sum(counts.values())} named neighbours of {len(figures['word TF-IDF'])} skills: {counts}")
    for method, rows in figures.items():
        reciprocal, recall = np.mean(rows, axis=0)
        over, named_too = np.array(flagged[method]).T
        print(
            f"  {method:28} mean reciprocal rank {reciprocal:.2f}, in the top five {recall:.2f}; over the threshold: "
            f"{over[named_too].mean():.0%} of named pairs, {over[~named_too].mean():.1%} of the others"
        )


def bench_twins(corpus: Path, rows: Sequence[dict[str, str]]) -> None:
    """Plant a nameless twin of each corpus skill in the big catalog: its body's opening, where that is worded anew."""
    position = {(row["name"], row["description"].strip()): at for at, row in enumerate(rows)}
    skills = [Skill(Path(str(at)), row["name"], row["description"], "", {}, "") for at, row in enumerate(rows)]
    twins = []
    for skill in find_skills([corpus]).skills:
        prose = [text for text in skill.body.split("\n\n") if 100 < len(text) < 1024 and text[0].isalpha()]
        original = position.get((skill.name, skill.description.strip()))
        if prose and original is not None and SequenceMatcher(None, prose[0], skill.description).ratio() < 0.5:
            twins.append((original, len(skills)))
            skills.append(Skill(Path(str(len(skills))), f"t{len(skills)}", prose[0], "", {}, ""))
    plain = tfidf_scores([f"{skill.name} {skill.description}" for skill in skills])
    np.fill_diagonal(plain, -1)
    nearest = np.argsort(-plain, axis=1)[:, :PER_SKILL]
    by_plain = np.mean([first in nearest[second] or second in nearest[first] for first, second in twins])
    scores = {frozenset(int(path.name) for path in c.paths): c.score for c in screen(skills, {}, threshold=0)}
    found = np.array([scores.get(frozenset(twin), 0) for twin in twins])
    print(
        f"{len(twins)} planted twins. In either's top five: screen {(found > 0).mean():.0%}, "
        f"word TF-IDF {by_plain:.0%}. Over the screen's threshold: {(found >= THRESHOLD).mean():.0%}"
    )


def write_catalog(rows: Sequence[dict[str, str]], folder: Path, copies: int) -> None:
    """Each further copy has its own names, and a third of its words replaced: new texts, with many close pairs."""
    chance = random.Random(0)
    pool = [word for row in rows for word in row["description"].split()]
    for copy in range(copies):
        for number, row in enumerate(rows):
            name = f"{row['name']}-{copy}" if copy else row["name"]
            words = [chance.choice(pool) if copy and chance.random() < 1 / 3 else w for w in row["description"].split()]
            name, description = (json.dumps(text, ensure_ascii=False) for text in (name, " ".join(words)))
            file = folder / f"{copy}-{number}" / "SKILL.md"
            file.parent.mkdir(parents=True)
            file.write_text(f"---\nname: {name}\ndescription: {description}\n---\nSteps.\n", encoding="utf-8")


def measure(*argv: object) -> tuple[float, float, float, str]:
    """CPU seconds, wall seconds, peak MB and first line of output of a new process. Unix only."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        _, status, usage = os.wait4(subprocess.Popen(list(map(str, argv)), stdout=output).pid, 0)
        output.seek(0)
        first_line = output.readline().strip()
    if status:
        sys.exit("The measured process failed.")
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, megabytes, first_line


def bench_speed(rows: Sequence[dict[str, str]]) -> bool:
    """Times the whole command, from starting Python to the stored result, its page and the terminal summary."""
    importing = min(measure(sys.executable, "-c", IMPORT) for _ in range(3))[0]
    print(f"{IMPORT}: {importing:.2f} s of CPU")
    within = True
    for copies, most_seconds in ((1, 6 * importing), (10, 120)):
        with tempfile.TemporaryDirectory() as folder:
            write_catalog(rows, Path(folder, "skills"), copies)
            cpu, wall, peak, output = measure(PROGRAM, "catalog", Path(folder, "skills"), "--isolated")
            print(f"{output} {cpu:.1f} s of CPU ({cpu / importing:.1f} imports), {wall:.1f} s wall, {peak:.0f} MB")
            within &= cpu <= most_seconds and peak < 2000
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["ranking", "speed"])
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in (arguments.data / "big-catalog.jsonl").read_bytes().splitlines()]
    # Speed comes first: a new process's peak memory is never below its parent's.
    within = arguments.only == "ranking" or bench_speed(rows)
    if arguments.only != "speed":
        bench_ranking(arguments.data / "corpus")
        bench_twins(arguments.data / "corpus", rows)
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
