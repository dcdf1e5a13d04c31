"""Finds the shell commands that Claude Code runs as it loads a skill, and those among them that it refuses.

It runs a command that only reads inside the project, or that `allowed-tools` grants. Any other fails the load. Its own
check of options is finer than this one, which lets a reading program have nearly any option.
"""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from fnmatch import fnmatchcase

from optimizer.base.text import clip_at_word

_BLOCK = re.compile(r"```!(.*?)```", re.DOTALL)
_INLINE = re.compile(r"(?<!\S)!`([^`]+)`")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_ITEM = re.compile(r"(?:[^\s,()]|\([^)]*\)?)+")

_VARIABLE = re.compile(r"\$(?!\(\(|\d|\{CLAUDE_)([({]|\w+)")
"""It leaves out arithmetic, and the numbered arguments and paths that Claude Code fills in by itself."""
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_TOKEN = re.compile(rf"#[^\n]*|[;|&\n]|(?:{_QUOTED}|[<>]&|&>|[^\s;|&])+", re.DOTALL)
_HARMLESS_REDIRECT = re.compile(r"[\d&]?>>? ?/dev/null|\d?>&\d")
_KEYWORDS = ("if", "then", "elif", "else", "fi", "!")

_READS_FILES = (
    "base64|cat|cd|cmp|column|comm|cut|diff|du|expand|file|find|fmt|fold|head|hexdump|ls|md5sum|nl|od|paste|rev"
    "|sha1sum|sha256sum|sort|stat|strings|tac|tail|tree|uniq|wc"
)
_READS_OTHERWISE = (
    r"\[\[?|arch|basename|cal|date|df|dirname|echo|[ef]?grep|expr|false|fd|free|groups|hostname|id|jq|locale|lsof"
    r"|netstat|nproc|pgrep|printf|ps|pwd|readlink|realpath|rg|sed|seq|sleep|test|tr|true|type|uname|uptime|which|whoami"
    r"|xargs|docker (?:ps|images|logs|inspect)|node (?:-v|--version)|python3? --version"
    r"|git (?:blame|cat-file|config --get|describe|diff|for-each-ref|grep|log|ls-files|ls-remote|merge-base|reflog"
    r"|rev-list|rev-parse|shortlog|show|stash (?:list|show)|status|worktree list|(?:branch|remote|tag)(?: -\S+|$))"
)
_READS = re.compile(rf"(?:timeout \S+ )?(?:{_READS_FILES}|{_READS_OTHERWISE})(?: |$)|\w+=\S*$")
_READS_OUTSIDE = re.compile(rf"(?:{_READS_FILES}) (?:.* )?[\"']?(?:/|~|\$HOME)")
_FIND_THAT_ACTS = re.compile(r"find .* -(?:exec|execdir|ok|delete)\b")


def items_in(value: object) -> list[str]:
    """The items of a field such as `allowed-tools`. In a text, commas and spaces outside brackets separate them."""
    items = value if isinstance(value, list) else [value]
    return [tool for item in items if isinstance(item, str) for tool in _ITEM.findall(item)]


def refused_commands(fields: Mapping[str, object], body: str) -> Iterator[tuple[int, str, str]]:
    """The offset and text of each command in the body that fails the load, and the reason."""
    tools = items_in(fields.get("allowed-tools"))
    if "!" not in body or {"Bash", "Bash(*)"}.intersection(tools) or fields.get("shell") == "powershell":
        return
    grants = [tool[5:-1] for tool in tools if tool.startswith("Bash(")]
    known_names = {"HOME", "ARGUMENTS", *items_in(fields.get("arguments"))}
    for offset, command in sorted(_commands_in(body)):
        if reason := _why_refused(command, grants, known_names):
            yield offset, command, reason


def _commands_in(body: str) -> Iterator[tuple[int, str]]:
    """A span of inline code shields what is in it. A code block does not."""

    def blanked(span: re.Match[str]) -> str:
        return span[0] if body.endswith(("!", "`"), 0, span.start()) else f"`{' ' * (len(span[0]) - 2)}`"

    inline = _INLINE.finditer(_CODE_SPAN.sub(blanked, body)) if "!`" in body else ()
    return ((found.start(), found[1].strip()) for found in (*_BLOCK.finditer(body), *inline))


def _why_refused(command: str, grants: Sequence[str], known_names: Set[str]) -> str:
    for part in _parts(command):
        expanded = re.sub(_QUOTED, lambda quoted: quoted[0] if quoted[0].startswith('"') else "", part)
        if set(_VARIABLE.findall(expanded)) - known_names:
            return "It cannot check a variable or a nested command"
        if not _READS.match(part) and not any(_is_granted(part, grant) for grant in grants):
            return "allowed-tools does not grant " + ("it" if part == command else f"`{clip_at_word(part, 60)}`")
        if _FIND_THAT_ACTS.match(part) and part not in grants:
            return "It does not let find run or delete anything"
        if ">" in re.sub(_QUOTED, "", part):
            return "It does not let the command write to a file"
        if _READS_OUTSIDE.match(part):
            return "It does not let the command read outside the project"
    return ""


def _parts(command: str) -> list[str]:
    """The simple commands of a pipeline or script, without comments and without output that is thrown away."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(_HARMLESS_REDIRECT.sub("", command.replace("\\\n", " "))):
        if token in ";|&\n":
            parts.append([])
        elif not token.startswith("#") and (parts[-1] or token not in _KEYWORDS):
            parts[-1].append(token)
    return [" ".join(words) for words in parts if words]


def _is_granted(part: str, grant: str) -> bool:
    """A `*` stands for any text. A grant that ends in ` *` or `:*` also covers the command with no arguments."""
    bare = re.sub(r"[ :]\*$", "", grant)
    pattern = "*".join(map(glob.escape, bare.split("*")))
    return fnmatchcase(part, pattern) or (bare != grant and fnmatchcase(part, f"{pattern} *"))
