"""Read the split that a file, or the names of several, state."""

from collections.abc import Collection, Sequence

from optimizer.queries.model import Side
from optimizer.queries.vocabulary import DEV_WORDS, HELD_OUT_WORDS, LIST_WORDS, TEST_WORDS, TRAIN_WORDS, table, words

SIDE_WORDS = TRAIN_WORDS | HELD_OUT_WORDS | DEV_WORDS | TEST_WORDS

_FILLER = LIST_WORDS | table(
    "trigger triggers triggering activation routing should not no fire positive positives negative negatives skill"
)


def side_words(titles: Sequence[str]) -> list[str]:
    """The word for a side in each of some sibling names, or "". `test` names one only beside `train` or `dev`."""
    named = [_side_word(title) for title in titles]
    beside_train = bool((TRAIN_WORDS | DEV_WORDS).intersection(named))
    beside_validation = bool(HELD_OUT_WORDS.intersection(named))
    return [
        "" if word in TEST_WORDS and (not beside_train or (beside_validation and len(words(title)) > 1)) else word
        for word, title in zip(named, titles, strict=True)
    ]


def side_of(word: str, used: Collection[str]) -> Side | None:
    """The side that a word means in a set that uses the words `used`."""
    if word in DEV_WORDS:
        return "held_out" if TRAIN_WORDS.intersection(used) else "train"
    return None if not word else "train" if word in TRAIN_WORDS else "held_out"


def _side_word(title: str) -> str:
    said = " ".join(words(title.partition("(")[0])).replace("held out", "heldout").replace("hold out", "holdout")
    found = [word.removesuffix("set") or word for word in said.split() if not word.isdigit()]
    if not set(found) <= SIDE_WORDS | _FILLER:
        return ""
    sides = [word for word in found if word in SIDE_WORDS]
    return min(sides, key=lambda word: word in TEST_WORDS, default="")
