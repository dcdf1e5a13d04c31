"""The page of a `catalog`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from optimizer.jobs.catalog.results import CatalogResult
from optimizer.reports import catalog_words, verdicts
from optimizer.reports.html.heat_map import heat_map
from optimizer.reports.html.page import render_page


def render(result: CatalogResult) -> str:
    folders: dict[str, list[Path]] = defaultdict(list)
    for entry in result.entries:
        folders[entry.name.casefold()].append(entry.path)
    # Name clashes have a list of their own, as a large catalog has enough of them to hide all else.
    pairs = sorted((each for each in result.collisions if each.kind != "same_name"), key=lambda each: not each.is_open)
    return render_page(
        "catalog.html",
        result=result,
        say=catalog_words,
        verdicts=verdicts,
        heat_map=heat_map,
        marked=marked,
        descriptions={entry.path: entry.description for entry in result.entries},
        pairs=pairs,
        clashes={name: paths for name, paths in folders.items() if len(paths) > 1},
    )


def marked(text: str, phrases: Sequence[str]) -> list[tuple[bool, str]]:
    """The text in pieces, each with whether it is one of the phrases."""
    text = " ".join(text.split())
    if not phrases:
        return [(False, text)]
    choices = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    # Only Latin letters mark the edge of a word, as some scripts have no spaces.
    pieces = re.split(f"(?<![a-z])({choices})(?![a-z])", text, flags=re.IGNORECASE)
    return [(place % 2 == 1, piece) for place, piece in enumerate(pieces) if piece]
