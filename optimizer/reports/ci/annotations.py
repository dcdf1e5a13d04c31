"""GitHub Actions workflow commands, which put each problem beside its file in a pull request."""

from optimizer.reports.ci.problems import Gated, problems_of, repository_path

_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A", "\x1b": ""}
_MESSAGE, _PROPERTY = str.maketrans(_IN_MESSAGE), str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


def render(result: Gated) -> str:
    return "".join(
        f"::{problem.level} file={repository_path(problem.file).translate(_PROPERTY)},line={problem.line},"
        f"title={f'{problem.skill}: {problem.title}'.translate(_PROPERTY)}::{problem.message.translate(_MESSAGE)}\n"
        for problem in problems_of(result)
        if problem.level != "notice"
    )
