"""What a shell command sets out to do, judged from its text alone."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, pairwise, takewhile

_SEARCHES = re.compile(r"\b(?:[ef]?grep|rg|ag|ack|findstr|select-string)\b", re.IGNORECASE)
_READERS = re.compile(r"\b(?:cat|bat|sed|head|tail|nl|awk|less|more|type|get-content|gc)\b", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<=\s)(?:'[^']*'|"[^"]*")""")

_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"\\]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1$|\Z)""", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<ignored>\#[^\n]*|\(\(.*?\)\)|\[\[.*?\]\]|\\\n)
    |(?P<redirection>\d*>&[\d-]+|[&\d]?>[>|&]?)
    |(?P<separator>[;&|()\n`])
    |(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()`>'"\\])+)""",
    re.VERBOSE | re.DOTALL,
)
_NO_FILE = re.compile(r"/dev/|(?:nul|\$null)$", re.IGNORECASE)
_BEFORE_PROGRAM = re.compile(r"sudo|env|time|nohup|xargs|if|then|else|do|[{!]|-.*|\w+=.*", re.DOTALL)
_SHELLS = {"sh", "bash", "zsh", "pwsh", "powershell"}
_WRITERS = {
    *("apply_patch", "applypatch", "chmod", "cp", "ln", "mkdir", "mv", "patch", "rm", "rmdir", "touch"),
    *("add-content", "copy-item", "move-item", "new-item", "out-file", "remove-item", "rename-item", "set-content"),
}
_WRITING_ARGUMENTS = {
    "sed": re.compile(r"-[Enrsz]*i.*|--in-place.*"),
    "perl": re.compile(r"-[0lnp]*i.*"),
    "find": re.compile(r"-delete"),
}
_GIT_WRITERS = {"apply", "mv", "rm"}


def is_search(command: str) -> bool:
    """Whether all that a command shows of a file has gone through a search."""
    search = _SEARCHES.search(command)
    if search is None:
        return False
    before, after = command[: search.start()], _QUOTED.sub("", command[search.end() :])
    # `cat FILE | grep x` and `grep x FILE | head` are searches; `rg --files && cat FILE` is not.
    others = [*re.split(r"&&|\|\||[;\n]", before)[:-1], *re.split(r"&&|\|\||[;\n]", after)[1:]]
    return not any(_READERS.search(other) and not _SEARCHES.search(other) for other in others)


def writes_file(command: str) -> bool:
    """Whether a command is an obvious attempt to change a file: a redirection, or a program such as `mv` or `sed -i`.

    A wrong yes would end a trial before its load, and a wrong no only costs a turn. So a script is never looked into.
    """
    programs: list[list[str]] = [[]]
    redirected = False
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\2", command)):
        kind, word = token.lastgroup, _unquoted(token[0])
        if kind == "word" and redirected and not _NO_FILE.match(word):
            return True
        if kind == "word" and not redirected:
            programs[-1].append(word)
        elif kind == "separator":
            programs.append([])
        redirected = kind == "redirection" and not re.search(r"&[\d-]", word)
    return any(map(_program_writes, programs))


@lru_cache(maxsize=256)
def printed_paths(command: str) -> Sequence[str]:
    """The arguments of each program that prints files, as paths from the folder in which the command starts.

    One whose output is searched, counted or written to a file is left out. Flags are not told apart from files.
    """
    pipelines: list[list[str]] = [[]]
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\2", command).replace("||", ";")):
        if token.lastgroup == "separator" and token[0] != "|":
            pipelines.append([])
        elif token.lastgroup != "ignored":
            pipelines[-1].append(token[0])
    folder, paths = "", []
    for words in filter(None, pipelines):
        first = dropwhile(_BEFORE_PROGRAM.fullmatch, takewhile(lambda word: word != "|", words))
        program, *arguments = [_unquoted(word).replace("\\", "/") for word in first] or [""]
        if program == "cd" and arguments:
            folder = posixpath.join(folder, arguments[-1])
        elif _READERS.fullmatch(posixpath.basename(program)) and not writes_file(" ".join(words)):
            later = (word for before, word in pairwise(words) if before == "|")
            if all(map(_READERS.fullmatch, later)):
                paths += [posixpath.join(folder, argument) for argument in arguments]
    return paths


def _program_writes(words: Sequence[str]) -> bool:
    path, *arguments = [*dropwhile(_BEFORE_PROGRAM.fullmatch, words)] or [""]
    program = re.split(r"[/\\]", path)[-1].lower().removesuffix(".exe")
    if program in _SHELLS:
        flags = [*takewhile(lambda word: word.startswith("-"), arguments)]
        return bool(flags) and writes_file(" ".join(arguments[len(flags) :]))
    if program in _WRITING_ARGUMENTS:
        return any(map(_WRITING_ARGUMENTS[program].fullmatch, arguments))
    if program == "git":
        return bool(arguments) and arguments[0] in _GIT_WRITERS and "--check" not in arguments
    if program == "tee":
        return any(not word.startswith("-") and not _NO_FILE.match(word) for word in arguments)
    return program in _WRITERS and not {"--help", "--version", "--dry-run"}.intersection(arguments)


def _unquoted(word: str) -> str:
    return re.sub(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""", lambda m: m[1] or (m[2] or "").replace('\\"', '"'), word)
