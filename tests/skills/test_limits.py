"""Each limit is tried in a process with capped memory and CPU time."""

import subprocess
import sys

import pytest

from optimizer.base import limits
from optimizer.base.safe_yaml import YamlError, load_yaml
from tests.support.frontmatters import write_skill

CAPPED = """
import resource, sys
from pathlib import Path
from optimizer.base.monitor import Monitor
from optimizer.skills.discover import find_skills
from optimizer.jobs.lint import LintSettings, lint
resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
for broken in find_skills([Path(sys.argv[1])]).broken:
    print(broken.path.parent.name, broken.message, sep="\\t")
for finding in lint(LintSettings(paths=sys.argv[1]), Monitor()).findings:
    print(finding.path.parent.name + ":" + finding.rule, "", sep="\\t")
"""


def bomb(seed, levels):
    return f"k0: &k0 {seed}\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(levels))


def run_capped(root):
    done = subprocess.run([sys.executable, "-c", CAPPED, root], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return dict(line.split("\t") for line in done.stdout.splitlines())


def grow(path, size):
    with path.open("ab") as stream:
        stream.truncate(size)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_input_past_a_limit_is_refused_and_the_limit_is_named(tmp_path):
    fields = {
        "frontmatter": ("x: " + "y" * limits.MAX_FRONTMATTER_CHARS, "100,000 characters"),
        "nesting": ("x: " + "[" * 40_000 + "]" * 40_000, "40 levels of nesting"),
        "nested-aliases": ("k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(999)), "40 levels"),
        "aliases": ("a: &a x\nb: [" + "*a," * 10_001 + "]", "10,000 YAML aliases"),
        "values": (bomb("x", 30), "1,000,000 values"),
        "text": (bomb("x" * 50_000, 5), "25,000,000 characters"),
    }
    expected = {name: limit for name, (_, limit) in fields.items()}
    expected |= {"file": "2 MiB", "bytes": "200 MiB", "count": "10,000 files", "depth": "40 levels of folders"}
    for name in expected:
        write_skill(tmp_path, "description: Use it.\n" + fields.get(name, [""])[0], name=name)
    grow(tmp_path / "file/SKILL.md", 2**33)
    grow(tmp_path / "bytes/big.bin", 2**33)
    (tmp_path / "depth").joinpath(*"d" * 60).mkdir(parents=True)
    (tmp_path / "count/0").mkdir()
    for number in range(100):
        (tmp_path / f"count/0/{number}").touch()
        (tmp_path / f"count/{number + 1}").symlink_to("0")

    said = run_capped(tmp_path)
    for name, limit in expected.items():
        assert limit in said[name]
        assert f"{name}:over-limit" in said


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_awkward_input_inside_the_limits_is_read(tmp_path):
    fields = {
        "colons": "".join(f"k{n}: a: b\n" for n in range(1000)),
        "spaces": "x: a: b" + " " * 90_000 + "c",
        "blank-lines": "x: a: b" + "\n" * 90_000 + "  c",
        "comments": "x:" + " #" * 20_000 + "\n  a: b: c",
    }
    for name, lines in fields.items():
        write_skill(tmp_path, "description: Use it.\n" + lines, name=name)
    for number, piece in enumerate(["](", "](<", "[", "`", " ", "scripts/", "!`"]):
        write_skill(tmp_path, f"---\ndescription: Use it.\n---\n{piece * 100_000}".encode(), name=f"body{number}")
    said = run_capped(tmp_path)
    assert all(":" in key for key in said), said
    assert {f"{name}:unquoted-colon" for name in fields} <= said.keys()


def test_ordinary_aliases_and_merges_work():
    text = "base: &b {x: 1, y: 2}\nrows:\n  - {<<: *b, y: 3}\n  - *b\n"
    assert load_yaml(text, "f")["rows"] == [{"x": 1, "y": 3}, {"x": 1, "y": 2}]


@pytest.mark.parametrize(
    ("text", "problem"),
    [("a: &a [*a]", "no finished anchor"), ("a: 1\na: 2", "line 2: .*twice"), ("a: 1\n---\nb: 2", "second document")],
)
def test_yaml_that_would_lose_data_or_never_end_is_refused(text, problem):
    with pytest.raises(YamlError, match=problem):
        load_yaml(text, "f")
