"""Checks of the files around SKILL.md."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, OverLimit, read_limited
from optimizer.base.safe_yaml import load_yaml
from optimizer.skills.frontmatter import SkillText
from optimizer.skills.lint.flaw import Flaw, shown
from optimizer.skills.load import NOT_HELPERS
from optimizer.skills.trees import scan_tree

_CODEX_SETTINGS = "agents/openai.yaml"

_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_CODE = re.compile(r"`[^`]*`")
_LINK = re.compile(r"\]\((?:<([^<>]{1,300})>|([^()\s]{1,300}))(?: \"[^\"]{0,300}\")?\)|^ {0,3}\[[^\]^]+\]: (\S+)$")
_BUNDLED = re.compile(r"(?<![\w/.$}>-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,200}\.\w{1,6})(?![\w*<{/-])")
_NOT_A_FILE = re.compile(r"^[/~]|[:*<>{}$\[\]]|\.\.\.|path/to|^www\.")


def check_references(source: SkillText) -> Iterator[Flaw]:
    seen = set()
    for line, target in _references(source):
        if target not in seen and not os.path.exists(source.path.parent / target):  # noqa: PTH110
            yield Flaw("missing-file", line, f"{shown(target)} is referred to, but is not there.")
        seen.add(target)


def check_tree(source: SkillText) -> Iterator[Flaw]:
    try:
        links = scan_tree(source.path.parent, NOT_HELPERS).links_out
    except OverLimit as error:
        yield Flaw("over-limit", 1, error.message, fix=error.next_step)
        return
    for link in links:
        yield Flaw(
            "link-not-staged", 1, f"The link {shown(link)} leads to no file of the skill, so trials go without it."
        )


def check_codex_settings(source: SkillText) -> Iterator[Flaw]:
    file = source.path.parent / _CODEX_SETTINGS
    try:
        settings = load_yaml(read_limited(file, MAX_SKILL_FILE_BYTES).decode("utf-8-sig", "replace"), file)
    except (OSError, InputError):
        return
    match settings:
        case {"policy": {"allow_implicit_invocation": False}}:
            message = f"allow_implicit_invocation: false in {_CODEX_SETTINGS} hides the skill from the model in Codex."
            yield Flaw("hidden-from-model", 1, message, ("codex",))


def _references(source: SkillText) -> Iterator[tuple[int, str]]:
    """Links, and paths under the specification's three folders. Code blocks often speak of the user's own project."""
    fence = ""
    for number, line in enumerate(source.body.split("\n"), source.line(source.body_start)):
        marker = _FENCE.match(line)
        if marker and marker[1].startswith(fence):
            fence = "" if fence else marker[1]
        elif not fence:
            links = ("".join(groups) for groups in _LINK.findall(_CODE.sub("", line)))
            for target in (*links, *_BUNDLED.findall(line)):
                path = unquote(re.split(r"[#?]", target)[0]).removeprefix("./")
                if re.search(r"[./]", path) and not _NOT_A_FILE.search(path):
                    yield number, path
