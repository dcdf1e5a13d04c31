"""Which pairs a run spends on: those that are named, those that routing found, and those that the screen suspects."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches

from optimizer.base.errors import InputError
from optimizer.base.storage import read_document
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.jobs.catalog.collisions import SkillPair, suspects, worst_crossed
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.catalog.results import CatalogResult, Collision
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.vocabulary import skill_key

_DRAFTED_PAIRS = 3
"""How many pairs get queries drafted for `--add` and `--fix`, where `--pairs` does not say."""
_MOST_EARLIER_RUNS = 20


def named_pairs(stated: Sequence[SkillPair], inventory: Inventory) -> tuple[SkillPair, ...]:
    """The pairs of `--pair`, under the names that the catalog has. Raises `InputError` for any other name."""
    names, pairs = [skill.name for skill in inventory.installed], []
    for pair in stated:
        first, second = sorted(_spelt(name, names) for name in pair)
        if first == second:
            raise InputError(f"--pair names {first} twice.", "Name two different skills.")
        if inventory.newcomer and inventory.newcomer.name not in (first, second):
            raise InputError(
                f"--add reports only the pairs of {inventory.newcomer.name}, and --pair names {first} and {second}.",
                "Put the new skill in the pair, or leave --add out.",
            )
        pairs.append((first, second))
    return tuple(dict.fromkeys(pairs))


def worst_pairs(
    settings: CatalogSettings, inventory: Inventory, collisions: Sequence[Collision], workspace: Workspace
) -> tuple[SkillPair, ...]:
    """As many as `--pairs` asks for. `--fix` takes those that earlier runs found before the screen's."""
    count = settings.pairs or (_DRAFTED_PAIRS if settings.add or settings.fix else 0)
    found = list(_found_earlier(inventory, workspace)) if settings.fix and not settings.add else []

    def first_of(suspected: Sequence[Collision]) -> tuple[SkillPair, ...]:
        installed = {skill.folder for skill in inventory.installed}
        pairs = dict.fromkeys([*found, *(each.skills for each in suspected if installed.issuperset(each.paths))])
        return tuple(pair for pair in pairs if pair not in settings.accept)[:count]

    pairs = first_of(collisions)
    if len(pairs) < count and (settings.pairs or settings.add):
        return first_of(suspects(inventory, threshold=0))
    return pairs


def _found_earlier(inventory: Inventory, workspace: Workspace) -> Iterator[SkillPair]:
    """The pairs that crossed under their present descriptions: the latest run's worst first, then earlier runs'."""
    present = {skill.name: skill.description for skill in inventory.own(inventory.installed)}
    cleared: set[SkillPair] = set()
    for result in _earlier_runs(workspace):
        same = {each.name for each in result.entries if each.installed and present.get(each.name) == each.description}
        yield from (pair for pair in worst_crossed(result.routing, same) if pair not in cleared)
        cleared |= {each.skills for each in result.collisions if each.status == "cleared"}


def _earlier_runs(workspace: Workspace) -> list[CatalogResult]:
    """Latest first. A stopped `--pairs` run is left out, so that it goes on with the pairs that it began with."""
    results: list[CatalogResult] = []
    for folder in reversed([each for each in workspace.run_dirs() if "-catalog-" in each.name]):
        try:
            result = read_document(folder / RESULT_FILE, CatalogResult)
        except (InputError, OSError):
            continue  # It would only have ordered the pairs.
        if result.routing and not (result.partial and result.selection.pairs):
            results.append(result)
        if len(results) == _MOST_EARLIER_RUNS:
            break
    return sorted(results, key=lambda result: result.created, reverse=True)


def _spelt(name: str, names: Collection[str]) -> str:
    """A name may be in another case, or lack its plugin's prefix where no other skill has it."""
    alike = [name] if name in names else [each for each in names if skill_key(each) == skill_key(name)]
    if len(alike) == 1:
        return alike[0]
    near = alike or get_close_matches(name, names, n=3)
    known = f"Its skills are {', '.join(list(names)[:20])}{' and others' if len(names) > 20 else ''}."
    raise InputError(
        f"--pair names {name}, and the catalog has {'several skills' if alike else 'no skill'} of that name.",
        f"Did you mean {' or '.join(near)}?" if near else known,
    )
