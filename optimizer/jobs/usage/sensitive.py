"""Finds what looks like a secret, a personal path or an address in a request, before it goes into a skill's folder."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector
from detect_secrets.plugins.basic_auth import BasicAuthDetector
from detect_secrets.plugins.high_entropy_strings import HighEntropyStringsPlugin
from detect_secrets.plugins.keyword import KeywordDetector

from optimizer.base.documents import Record

_SECRET = "a secret"
_STAND_INS = {
    _SECRET: "REDACTED",
    "a personal path": "~",
    "an email address": "someone@example.com",
    "an IP address": "192.0.2.1",
}
_KINDS = {"Public IP (ipv4)": "an IP address"}
_KEY_BLOCK = re.compile(r"-----BEGIN .*?(?:-----END [\w ]+-----|\Z)", re.DOTALL)
_TOKEN = re.compile(r"[\w.+/-]{15,}[\w+/]=*")
_WORD = re.compile(r"[A-Z]?[a-z]{4,}")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}")
_SECRETS_NAME = r"(?:password|passwd|passphrase|(?<![a-z])(?:pass|pwd?)|secret|token|api[ _-]?key)"
_VALUE = r"""(?![$<{])[^\s"']{4,}[^\s"',.;]"""
"""It is no variable or placeholder, and the mark that ends a sentence is no part of it."""


class Sensitive(Record):
    kind: str
    """Such as "a secret"."""
    text: str
    stand_in: str


class _PersonalPath(RegexBasedDetector):
    secret_type = "a personal path"
    denylist = (
        re.compile(r"(?<![\w.])(?:/home/|(?:/mnt/[a-z]|/[a-z])?/Users/)[\w.-]+"),
        re.compile(r"\b[A-Za-z]:[\\/]+Users[\\/]+[\w.-]+(?: [\w.-]+(?=[\\/]))?"),
    )


class _EmailAddress(RegexBasedDetector):
    secret_type = "an email address"
    denylist = (
        re.compile(
            r"(?<![\w.+-])(?!git@|REDACTED@)[\w.+-]+@(?!example\.(?:com|org)|\dx\.)[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"
        ),
    )


class _StatedPassword(RegexBasedDetector):
    """The library looks for a password as code has it. These are the ways of a sentence, a shell and a header."""

    secret_type = "password"
    denylist = (
        re.compile(rf"(?i){_SECRETS_NAME}(?:(?: for \S+)? is |\s*[:=]\s*)(?=\S*\d)({_VALUE})"),
        re.compile(rf"(?i){_SECRETS_NAME} is [\"']([^\"']+)[\"']"),
        re.compile(rf"(?:PASSWORD|_PASS|SECRET|TOKEN|_KEY)=({_VALUE})"),
        re.compile(rf"(?:--(?:password|token|api-key)[ =]|\bmysql\w* .*?(?<= )-p|\bcurl .*?-u \S+?:)({_VALUE})"),
        re.compile(rf"(?i:authorization: \w+ |\bbearer (?=\S*\d))({_VALUE})"),
    )


def sensitive_parts(texts: Iterable[str]) -> tuple[Sensitive, ...]:
    """In the order to hide them in. The library can check a key with its issuer, and is never asked to."""
    found = {part: kind for text in texts for part, kind in _found(text) if part != _STAND_INS[kind]}
    secrets = [part for part, kind in found.items() if kind == _SECRET]
    # A piece of a long secret, such as one line of a key, needs no warning of its own.
    whole = [part for part in found if len(part) < 16 or not any(part in s and part != s for s in secrets)]
    whole.sort(key=lambda part: (found[part] != _SECRET, -len(part)))
    return tuple(Sensitive(kind=found[part], text=part, stand_in=_STAND_INS[found[part]]) for part in whole)


def masked(text: str, parts: Iterable[Sensitive]) -> str:
    for part in parts:
        text = text.replace(part.text, part.stand_in)
    return text


def _found(text: str) -> Iterator[tuple[str, str]]:
    for plugin in _plugins():
        kind = _KINDS.get(plugin.secret_type, plugin.secret_type)
        if isinstance(plugin, HighEntropyStringsPlugin):
            yield from ((part, _SECRET) for part in _random_words(text, plugin))
            continue
        for part in (each for line in text.splitlines() for each in plugin.analyze_string(line)):
            if kind in _STAND_INS:
                yield part, kind
            elif isinstance(plugin, _StatedPassword | KeywordDetector | BasicAuthDetector):
                yield part, _SECRET
            else:
                yield from ((whole, _SECRET) for whole in _whole_secrets(part, text))


def _random_words(text: str, plugin: HighEntropyStringsPlugin) -> Iterator[str]:
    """A path or a long name can have much entropy too, but is made of words. A commit's id is no secret either."""
    for word in re.findall(f"[{re.escape(plugin.charset.replace('=', ''))}]{{24,}}=*", text):
        is_a_name = sum(map(len, _WORD.findall(word))) > 0.45 * len(word) or _COMMIT_ID.fullmatch(word)
        if not is_a_name and plugin.calculate_shannon_entropy(word) > plugin.entropy_limit:
            yield word


def _whole_secrets(part: str, text: str) -> list[str]:
    """An issuer's detector may give only the start of a token, or only the first line of a key."""
    return [each for each in (*_KEY_BLOCK.findall(text), *_TOKEN.findall(text)) if part in each] or [part]


@cache
def _plugins() -> list[BasePlugin]:
    library: dict[str, Callable[[], BasePlugin]] = dict(get_mapping_from_secret_type_to_class())
    return [*(plugin() for plugin in library.values()), _PersonalPath(), _EmailAddress(), _StatedPassword()]
