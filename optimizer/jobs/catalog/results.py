"""The result of `catalog`."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.clients.protocol import ClientInfo, ListingStatus
from optimizer.jobs.setups import QueryChoice, SetupUsed
from optimizer.queries.model import Message, caption
from optimizer.search.results import DraftsUsed, Gain, Scored, SplitTexts, Verdict
from optimizer.skills.discover import Broken
from optimizer.skills.model import Edit
from optimizer.trials.budget import Spend

CollisionKind = Literal["same_name", "near_copy", "trigger_phrases", "queries_fit", "same_topic", "routing"]
CollisionStatus = Literal[
    "suspected",  # by the screen, from wording alone
    "estimated",  # an estimate gives one's queries to the other
    "observed",  # a client did
    "cleared",  # clients ran queries of both, and none went to the other
]


class CatalogEntry(Record):
    name: str
    description: str
    path: Path
    installed: bool = True
    """False where another skill of this name takes its place in trials."""


class Collision(Record):
    skills: tuple[str, str]
    paths: tuple[Path, Path]
    """The two folders, which tell skills of one name apart."""
    score: float
    """From 0 to 1. It ranks pairs, and is not a probability. A cleared pair's is below any suspect's."""
    kind: CollisionKind
    reason: str
    phrases: tuple[str, ...] = ()
    """Shared wording, most telling first. Each stands in one description or both: mark it in any letter case."""
    queries: tuple[str, ...] = ()
    """Queries for one of the two that went to the other or, where none did, that fit it at least as well."""
    status: CollisionStatus = "suspected"
    accepted: bool = False
    merge: str = ""
    """Why the two seem to do one job, if they do."""

    @property
    def is_open(self) -> bool:
        return not self.accepted and self.status != "cleared"


def with_accepted(collisions: Iterable[Collision], accept: Collection[tuple[str, str]]) -> list[Collision]:
    return [each.model_copy(update={"accepted": each.skills in accept}) for each in collisions]


class RoutedQuery(Record):
    query: str
    expected: str | None
    """Its row of the matrix: a skill or `none`. None where it is scored only for the skills in `labels`."""
    labels: dict[str, bool]
    """What skills' own trigger sets say of it."""
    got: str | None
    """Its column: the expected skill if that loaded, else the first that did, else `none`. None where unknown."""
    loaded: tuple[str, ...]
    """The skills that loaded by vote, in order."""
    loads: dict[str, int]
    """In how many of the known trials each skill loaded."""
    trials: int
    unknown: int
    """Trials with no known outcome. They are not in `trials`."""
    passed: bool | None
    """Every skill that should have loaded did, and none that should not have."""
    failure: str = ""
    unreviewed: bool = False
    history: tuple[Message, ...] = ()

    @property
    def caption(self) -> str:
        """What the lists of texts in a catalog's result call it."""
        return caption(self.query, self.history)


class SkillRouting(Record):
    """Counts of the queries that say something of this skill."""

    skill: str
    tp: int
    fp: int
    fn: int
    unknown: int
    precision: float | None
    recall: float | None
    recall_alone: float | None = None
    """With no neighbour installed. Measured under `--alone`, for skills that miss queries or share them."""
    lost_to_neighbours: tuple[str, ...] = ()
    """The queries that load it alone, and not in the catalog."""


class Take(Record):
    owner: str
    taker: str
    """It may be one of the client's own skills."""
    queries: tuple[str, ...]


class DoubleLoad(Record):
    skills: tuple[str, ...]
    """In order of name. Each query's `loaded` has the order of loading."""
    queries: tuple[str, ...]


class Routing(Record):
    client: ClientInfo
    labels: tuple[str, ...]
    """Skills, then `none`. A large catalog lists only the skills that have a query or took one."""
    matrix: tuple[tuple[int, ...], ...]
    """Queries, by `expected` (rows) and `got` (columns). Unknown ones are in no cell."""
    unknown: int
    by_skill: tuple[SkillRouting, ...]
    takes: tuple[Take, ...]
    double_loads: tuple[DoubleLoad, ...]
    queries: tuple[RoutedQuery, ...]
    untried: int = 0
    """In a partial result, the queries that had no trial. They are not in `queries`, and not unknown."""
    error: str | None = None

    @property
    def where(self) -> str:
        """How a sentence about this routing begins."""
        return f"On {self.client.label}" if self.client.paid else f"By the {self.client.estimate}"


class RoutingChange(Record):
    """One client's routing of the same queries, either side of a change."""

    before: Routing
    after: Routing
    broke: tuple[str, ...]
    mended: tuple[str, ...]


class Cut(Record):
    skill: str
    status: ListingStatus
    cause: str = ""


class ListingBudget(Record):
    """Characters of the catalog's own entries, each counted as the line `- name: description`."""

    client: ClientInfo | None
    """None for `--budget`, where who is cut is worked out in order of name and not seen."""
    needed: int
    available: int | None
    """None where the client shows everything, so that its limit is not known."""
    cut: tuple[Cut, ...]
    """The skills that lack room."""
    hidden: tuple[Cut, ...] = ()
    """Those that are not shown for another reason. They are not in `needed`."""


class Newcomer(Record):
    name: str
    path: Path
    replaces: Path | None
    """The skill of the same name that it would take the place of."""
    comparisons: tuple[RoutingChange, ...] = ()
    crowded_out: tuple[str, ...] = ()
    """Skills whose description a client shows in full before, and not after."""


class Rewrite(Scored):
    """New descriptions for some skills, with the rest as they are. Its scores are the share routed rightly."""

    descriptions: dict[str, str]


class Fix(Record):
    pairs: tuple[tuple[str, str], ...]
    """The colliding pairs that the search worked on."""
    resolved: tuple[tuple[str, str], ...] = ()
    """The pairs that collide under the original descriptions, and not under the winner."""
    split: SplitTexts = SplitTexts(train=(), held_out=())
    candidates: tuple[Rewrite, ...] = ()
    """The original, then each in the order that it came."""
    gain: Gain | None = None
    more_queries: int | None = None
    worn: bool = False
    guards: int = 0
    drafts: DraftsUsed | None = None
    comparisons: tuple[RoutingChange, ...] = ()
    """Train and held-out queries together. They chose the winner, so they flatter it."""


class Shortened(Record):
    skill: str
    before: str
    after: str
    loss: float
    """The share of its reach that the offline estimate finds missing."""


class Removal(Record):
    skill: str
    chars: int
    merge_with: str | None = None


class Fit(Record):
    status: Literal["already_fits", "fits", "not_shown", "cannot_fit"]
    """`not_shown`: the texts are within the budget, and a client still cuts some."""
    available: int | None
    needed: int
    after: int
    """With the shorter texts or, where they cannot fit, with the shortest."""
    shortened: tuple[Shortened, ...] = ()
    confirmed_by: tuple[str, ...] = ()
    """The clients that were seen to show every description in full."""
    still_cut: tuple[Cut, ...] = ()
    remove: tuple[Removal, ...] = ()
    """Skills to disable or merge, so that the rest can fit."""
    comparisons: tuple[RoutingChange, ...] = ()


class CatalogSelection(QueryChoice):
    installed: bool = False
    """No folder was given, so the skills are those installed for the user and the current folder."""
    sample: int | None = None
    seed: int = 0
    pairs: int | None = None
    pair: tuple[tuple[str, str], ...] = ()
    accept_from_file: bool = False
    """The accepted pairs came from a settings file, which may since have taken them back."""


class CatalogResult(RunDocument):
    kind: Literal["catalog"] = "catalog"
    dirs: Annotated[tuple[Path, ...], NOT_EMPTY]
    skills: int
    entries: tuple[CatalogEntry, ...]
    broken: tuple[Broken, ...]
    collisions: tuple[Collision, ...]
    """Worst first. Under `--add`, only the newcomer's, and under `--pair`, only those named."""
    clusters: tuple[tuple[str, ...], ...]
    """Skills that open collisions join, worst first."""
    routing: tuple[Routing, ...] = ()
    """One for each client, with the descriptions as they stood and any newcomer installed."""
    budgets: tuple[ListingBudget, ...] = ()
    newcomer: Newcomer | None = None
    fix: Fix | None = None
    fit: Fit | None = None
    verdict: Verdict | None = None
    """Of `fix` or `fit`."""
    edits: tuple[Edit, ...] = ()
    applied: bool = False
    gated: bool = False
    selection: CatalogSelection = CatalogSelection()
    setup: SetupUsed = SetupUsed()
    notices: tuple[Notice, ...] = ()
    spend: Spend | None = None
    seconds: float = 0

    def accepting(self, in_file: Collection[tuple[str, str]]) -> Self:
        """This result under the pairs that the settings file accepts now. One that a flag accepted stays so."""
        by_flag = [each.skills for each in self.collisions if each.accepted and not self.selection.accept_from_file]
        return self.model_copy(update={"collisions": tuple(with_accepted(self.collisions, {*in_file, *by_flag}))})

    @property
    def open_collisions(self) -> list[Collision]:
        """Those that fail the gate."""
        mended = self.fix.resolved if self.fix and self.applied else ()
        return [each for each in self.collisions if each.is_open and each.skills not in mended]

    @property
    def exit_code(self) -> int:
        return self.partial.exit_code if self.partial else int(self.gated and bool(self.open_collisions))
