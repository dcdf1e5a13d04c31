"""Fuzz the reader, the splice, defusing and lint with mutated frontmatter, for a fixed time.

    python scripts/fuzz_skills.py [--seconds 60] [--seed 0] [FOLDER_OF_SKILLS]

It exits 1 at the first traceback, hang or broken promise, and prints the input.
"""

import argparse
import faulthandler
import random
import tempfile
import time
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import LintSettings
from optimizer.skills.copy import ACTING_FIELDS, staged_text
from optimizer.skills.edit import CannotSplice, with_description, with_description_of
from optimizer.skills.frontmatter import parse_skill_text
from optimizer.skills.read import load_skill

HANG_SECONDS = 20
VALUES = (
    "Use when a",
    "a\n  b",
    ">\n  a\n  b\n",
    "|+ # c\n  a\n",
    '"a\n  b"',
    "'a'",
    "a: b",
    "[a] b",
    "&x a #1",
    "\n  a",
)
OTHERS = (
    "",
    "hooks:\n  a: [b]\n",
    "metadata:\n  a: b: c\n",
    "allowed-tools: a: b\n",
    "argument-hint: [a]\n",
    "a: *x\n",
)
PIECES = (
    *" \t\n\r:#-\"'\\[]{}&*!|>%@`,?~\0\x85\xa0\u2028\ufeffé郵📬",
    *("---", "\n---\n", "\n...\n", ": ", " #", "\n  ", "\r\n", "*x", "&x ", "<<: ", "? ", "!!str ", "\\ud83d", "!`a`"),
    *("description: ", "\nname: ", "\nhooks: ", "9" * 30),
)


def mutated(text: str, rng: random.Random) -> bytes:
    for _ in range(rng.randrange(5)):
        at = rng.randrange(3, len(text) + 4)
        text = text[:at] + rng.choice(("", *PIECES)) + text[at + rng.choice((0, 0, 1, 5)) :]
    return (text.replace("\n", "\r\n") if rng.random() < 0.2 else text).encode()


def check(file: Path, candidate: str) -> bool:
    """Whether the file could be loaded. Raises where a promise is broken."""
    try:
        skill = load_skill(file)
    except InputError:
        lint(LintSettings(paths=(file,), fix=True), Monitor())
        return False
    source = skill.source
    assert source and staged_text(skill, defuse=False) == source.text
    for text in (skill.description, candidate):
        staged = parse_skill_text(staged_text(skill.with_description(text), defuse=True), file)
        assert staged.description == text and ACTING_FIELDS.isdisjoint(staged.values) and "!`" not in staged.body
    try:
        changed = with_description(source, candidate)
    except CannotSplice:
        pass
    else:
        assert (changed.description, changed.fields, changed.body) == (candidate, source.fields, source.body)
        assert with_description_of(changed, source).values == source.values
    result = lint(LintSettings(paths=(file,), fix=True), Monitor())
    mended = load_skill(file)
    uncut = any(finding.rule == "cut-at-hash" for finding in result.fixed)
    assert mended.body == skill.body and (uncut or mended.description == skill.description)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("skills", nargs="?", type=Path, help="more files to start from")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    seeds = [f"---\nname: demo\ndescription: {value}\n{other}---\nBody\n" for value in VALUES for other in OTHERS]
    if args.skills:
        seeds += [file.read_text("utf-8", "replace")[:2000] for file in sorted(args.skills.rglob("SKILL.md"))]
    tried = loaded = 0
    deadline = time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "SKILL.md")
        while time.monotonic() < deadline:
            content = mutated(rng.choice(seeds), rng)
            candidate = "".join(rng.choices((*PIECES, "some words "), k=rng.randrange(1, 8))).strip() or "x"
            file.write_bytes(content)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                loaded += check(file, candidate)
            except Exception:
                print(f"Input {tried}: {content!r}\nCandidate: {candidate!r}")
                raise
            tried += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{tried:,} inputs, {loaded:,} of them readable: no traceback, hang or broken promise")


if __name__ == "__main__":
    main()
