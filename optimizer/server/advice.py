"""Puts advice in the app's words. Each sentence is written once, for the terminal, and is reworded here as it is sent.

A flag becomes the label of its control on the start form, and a command becomes the button that does the same. What the
app cannot do keeps its flag or command, and is said to be done in a terminal.
"""

import contextlib
import functools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request

from optimizer.base.documents import Record
from optimizer.base.settings import declared
from optimizer.clients.registry import NAMES
from optimizer.jobs.quality.checks import SWITCH_ON
from optimizer.jobs.table import JOBS
from optimizer.reports.blocks import REWORDING, advice
from optimizer.server.forms import FormField, form_fields
from optimizer.server.requests import LIMITS, SERVED
from optimizer.server.root import Root

_PROGRAM = "optimize-description"
_IN_A_TERMINAL = " (in a terminal)"
_JOB_NAMES = {
    "eval": "Measure",
    "optimize": "Optimize",
    "quality": "Output quality",
    "check": "Regression check",
    "catalog": "Routing",
}
"""As the start form has them."""
_PLACES = {
    ("apply",): "the “Apply” button",
    ("apply", "--undo"): "the “Undo” button",
    ("lint",): "the “Lint” list",
    ("lint", "--fix"): "the “Fix SKILL.md” button",
    ("queries",): "the “Queries” tab",
    ("queries", "--review"): "the “Queries” tab",
    ("queries", "--add"): "the button “Review the drafted queries that it failed”",
}
"""The other commands that the app has a place for, by their name and flags."""
_PHRASES = {
    SWITCH_ON: f"To run the checkers, start the server again with `{_PROGRAM} serve --allow-checkers`.",
    " to the same command": " for a new run",
    "run the same command with ": "start a new run with ",
    "pass --accept NAME,NAME": "press “Accept” beside it on the Catalog page",
    "Run again with --fix to mend": "Press “Fix SKILL.md” on a skill's page to mend",
    "Write each as --client NAME:MODEL": "Empty it, or choose one client",
    "Pass --client with ": "Set “Client” to ",
    "Pass --project a ": "Set “Project folder” to a ",
    " (see --run-hooks)": "",
}
"""Wording that would come out wrong or stiff if only its flags were replaced."""
_AGAIN = re.compile(r"\b([Rr])un the same command(?: again)?")
_MENTION = re.compile(
    rf"(?:\b(?P<verb>[Pp]ass|[Aa]dd|[Rr]un) )?(?:`(?P<quoted>[^`]+)`|(?<=: )(?P<last>{_PROGRAM} .+)"
    r"|(?<![^\s(])(?P<flag>--[a-z][a-z-]*)"
    rf"(?: (?P<value>(?:[A-Z]+(?:,[A-Z]+)?|{'|'.join(NAMES)}|\S*[\d/=:]\S*?)(?=[.,;:)]?(?:\s|$))))?)"
)


async def reword_for_browsers(request: Request) -> None:
    """A dependency of every route. A program sends the token itself, and gets the command line's words."""
    REWORDING.set(str if "authorization" in request.headers else in_app_words)


def reworded(reply: Any) -> Any:
    """A reply's JSON, with each notice, error, lint finding and note in the words of whoever asked."""
    if REWORDING.get() is str or not isinstance(reply, dict | list | tuple):
        return reply
    if not isinstance(reply, dict):
        return list(map(reworded, reply))
    step = "fix" if "rule" in reply else "next_step"
    if isinstance(reply.get("message"), str) and isinstance(reply.get(step), str):
        cause = reply["message"].removesuffix(reply[step])  # An error's message ends with its next step.
        return reply | {"message": advice(cause) + advice(reply["message"][len(cause) :]), step: advice(reply[step])}
    notes = {"notes": list(map(advice, reply["notes"]))} if {"notes", "run_dir"} <= reply.keys() else {}
    return {key: reworded(value) for key, value in reply.items()} | notes


def in_app_words(text: str, *, can_repeat: bool = True) -> str:
    """Unless the app `can_repeat` the run that the text is about, its command is to be run again in a terminal."""
    for phrase, other in _PHRASES.items():
        text = text.replace(phrase, other)
    if "on the command line" not in text:
        text = _MENTION.sub(_mention, text)
    if can_repeat:
        return _AGAIN.sub(lambda found: f"{_cased('press', found[1])} “Start again”", text)
    return _AGAIN.sub(lambda found: found[0] + _IN_A_TERMINAL, text)


class Button(Record):
    text: str
    address: str


def buttons_for(text: str, root: Root, request: Mapping[str, Any]) -> Iterator[Button]:
    """For each job that the text suggests, a button that opens the start form with that job's settings.

    It keeps the limits of the `request` that the text is about.
    """
    limits = [(name, request[name]) for name in LIMITS if name in request]
    for found in _MENTION.finditer(text):
        command = _Command.read(found["quoted"] or found["last"] or "")
        if command and command.settings is not None:
            paths = [path.absolute() for path in command.paths]
            if paths and all(path.is_relative_to(root.folder) for path in paths):
                pairs = [("kind", command.name), *(("path", root.relative(root.skill_folder(path))) for path in paths)]
                pairs += [(field.name, _from_root(field, value, root)) for field, value in command.settings]
                yield Button(text=_JOB_NAMES[command.name], address=f"#/start?{urlencode(pairs + limits)}")


def _from_root(field: FormField, value: str, root: Root) -> str:
    """A command's paths start at the server's current folder."""
    if field.name in ("queries", "catalog", "fixtures", "project", "add") and root.holds(value):
        return os.path.relpath(value, root.folder)
    return value


@dataclass(frozen=True)
class _Command:
    name: str
    words: list[str]

    @classmethod
    def read(cls, text: str) -> "_Command | None":
        """None for a text that is no command of this program. Its name may be left out, as in `lint --fix`."""
        with contextlib.suppress(ValueError):
            first, *words = (word.strip('"') for word in shlex.split(text, posix=os.name != "nt"))
            if first == _PROGRAM and words:
                return cls(words[0], words[1:]) if words[0] in (*JOBS, "serve") else cls("optimize", words)
            if first in ("apply", *SERVED) or (first in (*JOBS, "serve") and words):
                return cls(first, words)
        return None

    @property
    def paths(self) -> list[Path]:
        flags = [place for place, word in enumerate(self.words) if word.startswith("--")]
        return list(map(Path, self.words[: min(flags, default=None)]))

    @property
    def settings(self) -> list[tuple[FormField, str]] | None:
        """Its flags as controls and their values. None unless the start form has the job, and every flag."""
        if self.name not in SERVED:
            return None
        settings, words = [], iter(self.words[len(self.paths) :])
        for flag in words:
            if not (field := form_fields(self.name).get(_setting_of(flag))):
                return None
            switch = "0" if flag.startswith("--no-") else "1"
            settings.append((field, switch if field.type == "boolean" else next(words, "")))
        return settings

    @property
    def place(self) -> str | None:
        if (settings := self.settings) is None:
            return _PLACES.get((self.name, *(word for word in self.words if word.startswith("--"))))
        chosen = " and ".join(_setting_in_words(field, value) for field, value in settings)
        return f"a new “{_JOB_NAMES[self.name]}” run{f' ({chosen})' if chosen else ''}"


def _mention(found: re.Match[str]) -> str:
    verb, quoted = found["verb"], found["quoted"] or ""
    if flag := found["flag"] or (re.fullmatch(r"--[a-z-]+", quoted) and quoted):
        return _flag_in_words(found[0], verb, flag, found["value"] or "")
    if not (command := _Command.read(quoted or found["last"])):
        return found[0]
    if not (place := command.place):
        return found[0] + _IN_A_TERMINAL if quoted else f"`{found[0]}`{_IN_A_TERMINAL}."
    action = "use" if command.settings is None else "start"
    if found["last"]:
        return f"{action} {place}."
    if verb:
        return f"{_cased(action, verb)} {place}"
    starts_a_sentence = found.string[: found.start()][-2:] in ("", ". ")
    return place[0].upper() + place[1:] if starts_a_sentence else place


def _flag_in_words(said: str, verb: str | None, flag: str, value: str) -> str:
    name = _setting_of(flag)
    field = next((fields[name] for fields in map(form_fields, SERVED) if name in fields), None)
    if not field or (name in ("client", "writer") and value.startswith(("local", "command"))):
        return said + _IN_A_TERMINAL if name in _own_flags() else said
    label, value = f"“{field.label}”", "" if re.fullmatch(r"[A-Z_,:]+", value) else value
    if not verb or verb.lower() == "run":
        return " ".join(filter(None, (verb, label, value and f"set to {value}")))
    if field.type == "boolean":
        return f"{_cased('untick' if flag.startswith('--no-') else 'tick', verb)} {label}"
    return f"{_cased('set', verb)} {label} to {value}" if value else f"{_cased('set', verb)} {label}"


def _setting_in_words(field: FormField, value: str) -> str:
    if field.type == "boolean":
        return f"“{field.label}” {'ticked' if value == '1' else 'unticked'}"
    return f"“{field.label}” set to {value}"


def _setting_of(flag: str) -> str:
    return flag.removeprefix("--").removeprefix("no-").replace("-", "_")


@functools.cache
def _own_flags() -> set[str]:
    """Another program's flag, as in advice about a model server, is left as it is."""
    return {"json", "dry_run", *(name for job in JOBS.values() for name in declared(job.settings_model))}


def _cased(word: str, like: str) -> str:
    return word.capitalize() if like[0].isupper() else word
