"""Whether a skill's misses are in a language that its description lacks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from optimizer.base.words import all_words
from optimizer.trials.triggers import QueryResult

_LATIN_LANGUAGES = {
    "cs": "Czech",
    "da": "Danish",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fi": "Finnish",
    "fr": "French",
    "hu": "Hungarian",
    "id": "Indonesian",
    "it": "Italian",
    "nl": "Dutch",
    "pl": "Polish",
    "pt": "Portuguese",
    "ro": "Romanian",
    "sv": "Swedish",
    "tr": "Turkish",
    "vi": "Vietnamese",
}
"""The languages that are told apart within the Latin script. Among more, a short request would seldom be sure."""
_SCRIPT_LANGUAGES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}
"""By the first word of a letter's Unicode name. Any other script is called by its own name."""

_SURE = 0.5
_OTHER_SCRIPT_SHARE = 0.5
_MOST_CHARS = 2000
_PHRASE_END = re.compile(r"[.,;:!?\"“”«»„()\n。、「」]")


def lacked_languages(description: str, results: Sequence[QueryResult]) -> dict[str, str]:
    """The language of each miss that its language explains, by the query's key.

    It does where the description has no phrase in it, and its queries are missed at least half of the time, and more
    often than the rest.
    """
    positives = [result for result in results if result.should_trigger and result.passed is not None]
    if all(result.passed for result in positives):
        return {}
    languages = {result.key: language_of(result.query) for result in positives}
    # A description that is too short to tell could be in any language of its script.
    lacked = set(languages.values()) - (_languages_in(description) or set(_LATIN_LANGUAGES.values())) - {None}
    usual = _miss_rate([result for result in positives if languages[result.key] not in lacked])
    rates = {name: _miss_rate([each for each in positives if languages[each.key] == name]) for name in lacked}
    blamed = {name for name, rate in rates.items() if rate >= 0.5 and rate > usual}
    missed = (result.key for result in positives if not result.passed)
    return {key: language for key in missed if (language := languages[key]) and language in blamed}


def language_of(text: str) -> str | None:
    """The name of a text's language, or of its script. None where the text is too short or too mixed to tell."""
    text = text[:_MOST_CHARS]
    scripts = _scripts(text)
    latin = scripts.pop("LATIN", 0)
    if scripts and scripts.total() >= _OTHER_SCRIPT_SHARE * (latin + scripts.total()):
        # Japanese is mostly written in Chinese characters.
        return "Japanese" if {"HIRAGANA", "KATAKANA"} & scripts.keys() else _name(scripts.most_common(1)[0][0])
    code, chance = _identifier().classify(text) if latin and not scripts else ("", 0)
    return _LATIN_LANGUAGES[code] if chance >= _SURE else None


def _languages_in(description: str) -> set[str]:
    """One quoted phrase is enough for a description to have a language."""
    by_script = {_name(script) for script in _scripts(description) if script != "LATIN"}
    return by_script | {name for text in (description, *_PHRASE_END.split(description)) if (name := language_of(text))}


def _scripts(text: str) -> Counter[str]:
    """How many words a text has in each script. In a script without spaces, each character counts."""
    letters = (word[0] for word in all_words(text) if word[0].isalpha())
    return Counter(re.split("[ -]", unicodedata.name(letter, "LATIN"))[0] for letter in letters)


def _name(script: str) -> str:
    return _SCRIPT_LANGUAGES.get(script, f"the {script.title()} script")


def _miss_rate(results: Sequence[QueryResult]) -> float:
    return sum(not result.passed for result in results) / len(results) if results else 0


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(_LATIN_LANGUAGES))
    return identifier
