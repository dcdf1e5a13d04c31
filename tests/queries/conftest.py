import json

import pytest

from optimizer.queries.formats.files import Parsed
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
