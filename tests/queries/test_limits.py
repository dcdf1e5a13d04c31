"""Each limit, tried in one child process whose memory and processor time are capped."""

import json
import subprocess
import sys
import zipfile

import pytest

from optimizer.base import limits

PROGRAM = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (600 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from optimizer.base.errors import InputError
from tests.support.routes import load_routes
for name in sys.argv[1:]:
    try:
        load_routes(pathlib.Path(name))
    except InputError as error:
        print(type(error).__name__, error.message, flush=True)
"""
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_past_a_limit_the_file_is_refused(put):
    cases = {
        "large.json": ("", "MiB"),
        "bomb.xlsx": ("", "unpacks"),
        "many.json": (json.dumps({"should_trigger": ["a b"] * (limits.MAX_QUERIES + 1)}), "50,000 queries"),
        "many.csv": ("query,label\n" + "a,1\n" * 2_000_000, "50,000 rows"),
        "wide.csv": ("query" + "," * 15_000_000, "columns"),
        "many.md": ("- a\n" * 500_000, "limit for Markdown"),
        "long.json": (json.dumps({"should_trigger": ["a " * limits.MAX_QUERY_CHARS]}), "characters"),
        "values.json": ("[" + "[]," * 5_000_000 + "]", "values"),
        "deep.json": ("[" * 41 + "]" * 41, "nested"),
        "deeper.json": ("[" * 500_000, "nested"),
        "deep.yaml": ("[" * 5_000, "nesting"),
        "deep.toml": ("a." * 100_000 + "a = 1", "nested"),
        "laughs.yaml": (LAUGHS, "aliases"),
        "documents.yaml": ("---\na: 1\n" * 100_000, "YAML documents"),
    }
    files = [put(name, content) for name, (content, _) in cases.items()]
    with files[0].open("wb") as sparse:
        sparse.truncate(2**32)
    with zipfile.ZipFile(files[1], "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(limits.MAX_UNPACKED_BYTES + 1))
    ran = subprocess.run([sys.executable, "-c", PROGRAM, *files], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for line, (name, (_, cause)) in zip(ran.stdout.splitlines(), cases.items(), strict=True):
        assert line.startswith("OverLimit")
        assert name in line
        assert cause in line.partition(name)[2]
