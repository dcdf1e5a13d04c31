"""Finds what looks like a secret, a personal path or an address in a request, before it goes into a skill's folder."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector
from detect_secrets.plugins.high_entropy_strings import HighEntropyStringsPlugin

from optimizer.base.documents import Record

_KEY_BLOCK = re.compile(r"-----BEGIN .*?(?:-----END [\w ]+-----|\Z)", re.DOTALL)
_STAND_INS = {
    "a secret": "REDACTED",
    "a personal path": "~",
    "an email address": "someone@example.com",
    "an IP address": "192.0.2.1",
}
_KINDS = {"Public IP (ipv4)": "an IP address"}


class Sensitive(Record):
    kind: str
    """Such as "a secret"."""
    text: str
    stand_in: str


class _PersonalPath(RegexBasedDetector):
    secret_type = "a personal path"
    denylist = (re.compile(r"(?<![\w.])(?:/home/|(?:/mnt/[a-z]|/[a-z])?/Users/|[A-Za-z]:[\\/]+Users[\\/]+)[\w.-]+"),)


class _EmailAddress(RegexBasedDetector):
    secret_type = "an email address"
    denylist = (re.compile(r"(?<![\w.+-])(?!git@)[\w.+-]+@(?!example\.(?:com|org))[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"),)


class _StatedPassword(RegexBasedDetector):
    """The library looks for a password in quotes, as code has it. In a request it has none."""

    secret_type = "password"
    denylist = (
        re.compile(
            r"(?i)(?:password|passwd|passphrase|secret|token|api[ _-]?key)(?: is |\s*[:=]\s*)((?=\S*\d)\S{5,}[^\s,.;])"
        ),
    )


def sensitive_parts(texts: Iterable[str]) -> tuple[Sensitive, ...]:
    """The longest first. The library can check a key with its issuer, and is never asked to."""
    found = {part: kind for text in texts for part, kind in _found(text) if part != _STAND_INS[kind]}
    whole = sorted((part for part in found if not _is_inside(part, found)), key=len, reverse=True)
    return tuple(Sensitive(kind=found[part], text=part, stand_in=_STAND_INS[found[part]]) for part in whole)


def masked(text: str, parts: Iterable[Sensitive]) -> str:
    for part in parts:
        text = text.replace(part.text, part.stand_in)
    return text


def _found(text: str) -> Iterator[tuple[str, str]]:
    for plugin in _plugins():
        kind = _KINDS.get(plugin.secret_type, plugin.secret_type)
        if isinstance(plugin, HighEntropyStringsPlugin):
            with plugin.non_quoted_string_regex(is_exact_match=False):
                parts = [each for each in plugin.analyze_string(text) if _is_random(each, plugin)]
        else:
            parts = [each for line in text.splitlines() for each in plugin.analyze_string(line)]
        for part in parts:
            yield (part, kind) if kind in _STAND_INS else (_whole_secret(part, text), "a secret")


def _is_random(word: str, plugin: HighEntropyStringsPlugin) -> bool:
    """Paths and long names can have much entropy too, but seldom have digits."""
    is_like_a_key = len(word) >= 24 and any(map(str.isdigit, word))
    return is_like_a_key and plugin.calculate_shannon_entropy(word) > plugin.entropy_limit


def _whole_secret(part: str, text: str) -> str:
    """A detector may give only the start of a token, or only the first line of a key."""
    for pattern in (_KEY_BLOCK, re.compile(r"[\w.+/-]*[\w+/]=*")):
        if around := [each for each in pattern.findall(text) if part in each]:
            return str(max(around, key=len))
    return part


def _is_inside(part: str, others: Iterable[str]) -> bool:
    return any(part != other and part in other and "-----" in other for other in others)


@cache
def _plugins() -> list[BasePlugin]:
    library: dict[str, Callable[[], BasePlugin]] = dict(get_mapping_from_secret_type_to_class())
    return [*(plugin() for plugin in library.values()), _PersonalPath(), _EmailAddress(), _StatedPassword()]
