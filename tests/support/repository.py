"""A scripted repository of many skills, whose queries are in one central folder, and a client that routes among them.

Each skill has five subjects, such as "invoices". A skill loads when its description, before any "Not for", has the
subject of the query. Skills come in pairs that are near each other: they share a field and much of their wording.
"""

import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from optimizer.clients.registry import open_client
from tests.support.shop import ShopClient

_FIELDS = {
    "billing": ("invoices refunds receipts surcharges coupons", "payslips bonuses pensions timesheets allowances"),
    "shipping": ("parcels pallets waybills couriers manifests", "shelves stocktakes barcodes forklifts crates"),
    "database": ("migrations schemas indexes sequences constraints", "backups replicas snapshots failovers restores"),
    "website": ("stylesheets banners menus footers carousels", "redirects sitemaps crawlers backlinks permalinks"),
    "hiring": ("vacancies applicants interviews referrals offers", "inductions badges mentors handbooks probations"),
    "network": ("firewalls subnets routers gateways tunnels", "certificates ciphers keystores tokens passphrases"),
    "kitchen": ("recipes sauces marinades pastries soups", "allergens portions calories diets ingredients"),
    "travel": ("flights layovers visas itineraries upgrades", "hotels hostels cabins checkouts deposits"),
    "legal": ("contracts clauses waivers leases addenda", "patents trademarks royalties licences infringements"),
    "studio": ("podcasts jingles voiceovers playlists microphones", "trailers subtitles storyboards thumbnails reels"),
    "garden": ("seedlings bulbs hedges orchards lawns", "sprinklers hoses drains pumps cisterns"),
    "school": ("lessons syllabuses worksheets lectures seminars", "exams quizzes rubrics transcripts diplomas"),
    "clinic": ("appointments waitlists rotas triages discharges", "prescriptions dosages vaccines refills inhalers"),
}
_ROLES = ("desk", "audit")
_REQUESTS = (
    "can you sort out the {} {}",
    "something looks wrong with our {} {}",
    "write up a short summary covering {} {}",
    "my manager wants a cleanup of all {} {}",
    "walk me through checking those {} {}",
    "need a quick comparison between two {} {}",
    "find duplicates among the {} {}",
    "draft a plan for replacing old {} {}",
    "who last changed these {} {}",
    "export everything about pending {} {}",
)
_OCCASIONS = (
    "before Friday's review",
    "from the Leeds office",
    "left over since March",
    "that Priya flagged yesterday",
    "ahead of next quarter",
    "in this shared spreadsheet",
    "mentioned during standup today",
    "while the team is away",
    "after last night's outage",
    "so finance stops asking",
    "without touching anything else",
)
_UNRELATED = (
    "poems crosswords comets sonatas riddles glaciers fossils kites chessboards lighthouses volcanoes limericks"
)
_NEAR_MISSES = "mascots anniversaries slogans nicknames rumours"


def _queries(subjects, count, start=0):
    """Distinct requests that go round the subjects, with wordings that seldom repeat."""
    texts = []
    for number in range(start, start + count):
        turn, at = divmod(number, len(subjects))
        request = _REQUESTS[(turn + at) % len(_REQUESTS)]
        text = request.format(subjects[at], _OCCASIONS[(turn + 3 * at) % len(_OCCASIONS)])
        again = turn // (len(_REQUESTS) * len(_OCCASIONS))
        texts.append(f"{text}, part {again + 1}" if again else text)
    return texts


def describing(field, subjects):
    return f"Helps the {field} team with routine records. Use when the user asks about {', '.join(subjects)}."


@dataclass
class Repository:
    root: Path
    subjects: dict[str, list[str]]
    """By skill. The first two skills are near each other, and so are the next two, and so on."""
    positives: dict[str, list[str]]
    near_misses: dict[str, list[str]]
    negatives: list[str]
    """The shared ones."""

    @property
    def skills(self):
        return self.root / "skills"

    @property
    def queries(self):
        """The central folder, with `NAME.jsonl` for each skill, and `negative.jsonl`."""
        return self.root / "activation"

    @property
    def names(self):
        return list(self.subjects)

    @property
    def distinct_queries(self):
        own = (text for texts in (*self.positives.values(), *self.near_misses.values()) for text in texts)
        return len({*own, *self.negatives})

    def neighbour(self, name):
        """The skill that is near this one."""
        return self.names[self.names.index(name) ^ 1]

    def description(self, name):
        return json.loads(re.search(r"description: (.*)", (self.skills / name / "SKILL.md").read_text())[1])

    def describe(self, name, description):
        (self.skills / name).mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {name}\ndescription: {json.dumps(description)}\n---\nFollow the steps of {name}.\n"
        (self.skills / name / "SKILL.md").write_bytes(text.encode())

    def cover(self, name, subjects):
        """Give a skill a description with just these subjects."""
        self.describe(name, describing(name.partition("-")[0], subjects))

    def reword(self, name):
        """Change one word, and no load."""
        self.describe(name, self.description(name).replace("routine", "everyday"))

    def take(self, name, victim, count=1):
        """Edit a skill so that it takes the queries on `count` of another's subjects, and return those queries."""
        taken = self.subjects[victim][:count]
        self.cover(name, [*taken, *self.subjects[name]])
        return [text for text in self.positives[victim] if set(taken) & set(_words(text))]


def build_repository(root, skills=26, queries=50, negatives=60, near_misses=0):
    """Write `skills` skills with `queries` queries each, of which `near_misses` are negatives of its own."""
    pairs = [
        (field, role, words.split()) for field in _FIELDS for role, words in zip(_ROLES, _FIELDS[field], strict=True)
    ]
    repository = Repository(root, {}, {}, {}, _queries(_UNRELATED.split(), negatives))
    repository.queries.mkdir(parents=True)
    for _, (again, (field, role, words)) in zip(
        range(skills), product(["", *map(str, range(2, 99))], pairs), strict=False
    ):
        name, subjects = f"{field}{again}-{role}", [word + again for word in words]
        repository.subjects[name] = subjects
        repository.positives[name] = _queries(subjects, queries - near_misses)
        repository.near_misses[name] = _queries(
            [f"{field}{again} {role} {x}" for x in _NEAR_MISSES.split()], near_misses
        )
        repository.cover(name, subjects)
        rows = [{"prompt": text, "expected_skill": name} for text in repository.positives[name]]
        rows += [{"prompt": text, "expected_skill": ""} for text in repository.near_misses[name]]
        _write_rows(repository.queries / f"{name}.jsonl", rows)
    if negatives:
        rows = [{"prompt": text, "expected_skill": ""} for text in repository.negatives]
        _write_rows(repository.queries / "negative.jsonl", rows)
    return repository


def _write_rows(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def _words(text):
    return re.findall(r"\w+", text.lower())


_SUBJECTS = {*" ".join(words for pair in _FIELDS.values() for words in pair).split(), *_UNRELATED.split()}
_SUBJECTS |= set(_NEAR_MISSES.split())


def _subjects_in(text):
    return {word for word in _words(text) if word.rstrip("0123456789") in _SUBJECTS}


class RepositoryClient(ShopClient):
    """A paid client in this process. Of the skills that have a query's subject, the one with the most subjects loads.

    With `noise`, that share of the trials loads nothing. Which ones follows from the seed, the query, the descriptions
    that have its subject, and how often it has been asked. `trials` lists them all, and `asked` counts them by query.
    """

    def __init__(self, name="scripted", noise=0.0, seed=0):
        super().__init__(name)
        self.noise, self.seed = noise, seed
        self.asked = Counter()
        self.decide = self.route
        self._covered, self._lock = {}, threading.Lock()

    def route(self, text, descriptions):
        subjects = _subjects_in(text)
        covers = {name: self._covers(description) for name, description in descriptions.items()}
        fitting = sorted((-len(covered), name) for name, covered in covers.items() if covered & subjects)
        with self._lock:
            self.asked[text] += 1
            draw = f"{self.seed} {text} {self.asked[text]} {[descriptions[name] for _, name in fitting]}"
        return [] if self.noise and random.Random(draw).random() < self.noise else [name for _, name in fitting[:1]]

    def _covers(self, description):
        if description not in self._covered:
            self._covered[description] = _subjects_in(description.split("Not for")[0])
        return self._covered[description]

    def install(self, monkeypatch):
        """Make this the client that `--client NAME` opens."""

        def opened(spec, model, options):
            return self if spec == self.info.name else open_client(spec, model, options)

        monkeypatch.setattr("optimizer.trials.choice.open_client", opened)
        return self
