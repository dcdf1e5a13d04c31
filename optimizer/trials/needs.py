"""What a request needs around it, and a trial's folder lacked: a file that it names, or a project."""

import re
from pathlib import PurePosixPath

from optimizer.queries.model import Query
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult

_LEAD_IN_CHARS = 40
_MOST_NAMED_FILES = 5

_FILE_NAME = re.compile(
    r"(?<![\w@:/.-])((?:[~.]{0,2}/)?(?:[\w.-]+/)*[\w-]+(?:\.[\w-]+)*\."
    r"(?:c|cfg|cpp|cs|css|csv|db|diff|docx?|go|h|html?|ini|ipynb|java|jpe?g|jsonl?|jsx?|kt|log|md|mp[34]|parquet|patch"
    r"|pdf|php|png|pptx?|py|rb|rs|rst|sh|sql|svg|swift|tex|tf|toml|tsv|tsx?|txt|wav|xlsx?|xml|ya?ml|zip))(?![\w/-])",
    re.IGNORECASE,
)
_PRODUCTS = frozenset({"node.js", "next.js", "nuxt.js", "vue.js", "react.js", "three.js", "d3.js", "chart.js"})
_WRITES_IT = re.compile(
    r"\b(?:as|called|create|generate|into|make|named|to|write)\s+(?:an?\s+)?(?:new\s+)?[`'\"]?$", re.I
)

_SPEAKS_OF_GIT = re.compile(
    r"\b(?:(?:uncommitted|unstaged|staged|pending|local|my|our) (?:changes|edits|diff|commits?|branch)"
    r"|(?:this|these|current|last|latest|recent) (?:(?:\d+|few|feature|git) )?(?:branch|commits?|diff|pull request|pr)"
    r"|(?:the|these) (?:changes|diff|commits) (?:i|we|on|in|since)|what (?:i|we)(?:'ve| have)?(?: just)? changed"
    r"|working (?:tree|copy)|git (?:diff|log|status|history))\b",
    re.IGNORECASE,
)
_SPEAKS_OF_CODE = re.compile(
    r"\b(?:(?:this|my|our) (?:repo|repository|monorepo)|(?:this|the|my|our) code ?base)\b", re.I
)
_RUNS_GIT = re.compile(r"\bgit (?:-\S+ )*(?:diff|log|status|show|branch)\b")
# A step is a tool's name and its argument, as in `QueryResult.instead`.
_LOOKS_AROUND = re.compile(
    r"(?:^|, then )(?:glob|grep\w*|ls|list|list_dir\w*|rg|\w+ (?:\S*sh -l?c \W?)?(?:ls|find|tree|rg|grep))\b", re.I
)


def missing_files(query: Query, setup: Setup) -> list[str]:
    """The files that the user names, other than to have them written, and that a trial does not have."""
    names = (*setup.fixture_files, *query.files_by_path, *(setup.project.files if setup.project else ()))
    present = {PurePosixPath(name).name.lower() for name in names} | _PRODUCTS
    missing = (
        match[1]
        for match in _FILE_NAME.finditer(_asked(query))
        if PurePosixPath(match[1]).name.lower() not in present and not _is_to_be_written(match)
    )
    return list(dict.fromkeys(missing))[:_MOST_NAMED_FILES]


def why_a_project(query: Query, result: QueryResult, setup: Setup) -> str | None:
    """The sign that a query needs a project, where its trials had none. Fixtures give it files, but no history."""
    if setup.project:
        return None
    is_empty = not setup.fixture_files and not query.files
    asked, steps = _asked(query), [line.partition('said "')[0] for line in result.instead]
    if said := _SPEAKS_OF_GIT.search(asked) or (_SPEAKS_OF_CODE.search(asked) if is_empty else None):
        return f'speaks of "{said[0]}"'
    if ran := next(filter(None, map(_RUNS_GIT.search, steps)), None):
        return f"the agent ran {ran[0]}"
    return "the agent looked for files" if is_empty and any(map(_LOOKS_AROUND.search, steps)) else None


def _asked(query: Query) -> str:
    """All that the user has said."""
    return "\n".join(query.turns[::2])


def _is_to_be_written(file: re.Match[str]) -> bool:
    return bool(_WRITES_IT.search(file.string, max(file.start() - _LEAD_IN_CHARS, 0), file.start()))
