import json

import pytest

from optimizer.jobs.quality.checks import check
from optimizer.queries.cases import load_cases
from optimizer.queries.formats.files import Parsed
from optimizer.queries.load import load_trigger_set
from optimizer.queries.trigger_file import read_queries
from optimizer.skills.read import load_skill


@pytest.fixture
def skill(make_skill):
    return load_skill(make_skill())


@pytest.fixture
def put(skill):
    """Write text, bytes or JSON values under the skill's evals/."""

    def write(name, content):
        path = skill.folder / "evals" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2) + "\n"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def read(skill, put):
    """Read one file, without grouping."""
    return lambda name, content: read_queries(Parsed.of(put(name, content)), skill)


@pytest.fixture
def discovered(skill, put):
    """Write files under evals/. Give each query that is then found with its label, and what the notices say."""

    def load(files):
        for name, content in files.items():
            put(name, content)
        found = load_trigger_set(skill, grouped=False)
        return [(query.text, query.should_trigger) for query in found.queries], remarks(found.notices)

    return load


@pytest.fixture
def cases(skill, put):
    """Write files under evals/. Give the output cases that are then found, and what the notices say."""

    def load(files, *named):
        for name, content in files.items():
            put(name, content)
        paths = [skill.folder / "evals" / name for name in named]
        found = load_cases(skill, paths, is_client_setting=lambda path: False)
        return found.cases, remarks(found.notices)

    return load


@pytest.fixture
def passes(make_work):
    """Whether an answer and its files pass all of a case's checks."""

    def grade(case, answer, files=None):
        return all(check(each, make_work(answer, files), None)[0] for each in case.assertions if each.check)

    return grade


def remarks(notices):
    return "\n".join(f"{each.code}: {line}" for each in notices for line in each.evidence or [each.message])
