"""Feed damaged trigger sets and cases to the readers and the editor for a set time. Anything but a clear refusal fails.

Usage: python scripts/fuzz_queries.py [--seconds 60] [--seed 0] [FOLDER_OF_MORE_SAMPLES]
"""

import argparse
import contextlib
import faulthandler
import io
import json
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import openpyxl

from optimizer.base.errors import InputError
from optimizer.queries.cases import load_cases
from optimizer.queries.discovery import discover
from optimizer.queries.edit import read_for_editing, save_edits
from optimizer.queries.formats.files import Parsed
from optimizer.queries.trigger_file import read_queries
from optimizer.skills.model import Skill

HANG_SECONDS = 20
ROWS = [
    {"query": "sum the ledger", "should_trigger": True, "group": "a", "split": "train", "files": ["in.csv"]},
    {"query": "scan a receipt", "should_trigger": False, "expected_skill": "receipts", "reviewed": False},
]
SAMPLES = {
    ".json": json.dumps({"skill": "ledger", "queries": ROWS}, indent=1),
    ".jsonl": "\n".join(map(json.dumps, ROWS)),
    ".yaml": "skills:\n- name: ledger\n  positive: &a [sum it]\n  negative:\n  - {input: b c, expect: {route: x}}\n",
    ".toml": 'should_trigger = ["sum it"]\n[[cases]]\nquery = "b c"\nlabel = 0\n',
    ".csv": 'Title\nquery;label;group\n"sum; it";yes;a\nscan it;no;\n',
    ".md": '## Should trigger\n- "sum it" - why\n  - note\n\n**Negative**\n| Query | Type |\n|-|-|\n| b c | x |\n',
    ".txt": "Should trigger:\nsum it\n# Should not trigger\nscan it -> no\n",
}
OTHER_TOOLS = [
    "prompts: ['do {{ask | trim}}']\ndefaultTest: {vars: {ask: [a, b]}, assert: [{type: is-json, value: {}}]}\ntests:\n"
    "- file://*.yaml\n- {vars: {ask: c}, metadata: {skill: ledger}, assert: [{type: equals, value: ledger}]}\n"
    "scenarios:\n- config: [{vars: {ask: d}}]\n  tests: [{assert: [{type: skill-used, value: {name: ledger}}]}]\n",
    "environment: {files: [{src: a/b, dest: b}]}\nstimuli:\n- prompt: sum it\n  rubric: [Adds up]\n  graders:\n"
    "  - {type: skill-invocation, config: {required: [ledger]}}\n  - {type: file-exists, config: {path: a}}",
    "execution: {prompt: sum it}\ncontext: {add_dirs: [a]}\ngraders:\n"
    "- {type: tool_used, tool: Skill, input_match: ledger, max: 0}\n- {type: regex, pattern: a, flags: i}\n",
]
PIECES = [
    *(bytes([byte]) for byte in b"\"'{}[],;:|#*&-\\\n\r\t\0\xff`>"),
    *b"null true 1e999 NaN [] {} \\ud800 \\u0000 ../ *a --- ``` query input expect skills none files role".split(),
    b"should_not_trigger",
    b"9" * 5000,
]


def workbook() -> bytes:
    book = openpyxl.Workbook()
    for line in (("query", "label"), ("sum it", True), ("scan it", 0)):
        book.worksheets[0].append(line)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def damaged(data: bytes, rng: random.Random) -> bytes:
    tokens = re.findall(rb'"[\w ]*"|\w+|.', data, re.S)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(tokens) + 1)
        piece = rng.choice(rng.choice((PIECES, tokens or PIECES)))
        tokens[at : at + rng.choice((0, 1, 1, 1, 4))] = [piece] * rng.choice((0, 1, 1, 1, 1, 2, 300))
    return b"".join(tokens)


def attempt(skill: Skill, file: Path) -> str:
    with contextlib.suppress(InputError):
        load_cases(skill, [file], is_client_setting=lambda path: False)
    try:
        discover(skill)
        read_queries(Parsed.of(file), None)
        opened = read_for_editing(skill, file)
        flipped = [row.model_copy(update={"should_trigger": not row.should_trigger}) for row in opened.rows]
        saved = save_edits(skill, opened.path, opened.hash, flipped)
    except InputError:
        return "refused"
    if sorted(row.text for row in read_for_editing(skill, saved.path).rows) != sorted(row.text for row in opened.rows):
        raise AssertionError("an edit lost a query")
    return "read" if opened.rows else "empty"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="?", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    own = [*((suffix, text.encode()) for suffix, text in SAMPLES.items()), (".xlsx", workbook())]
    own += [(".yaml", text.encode()) for text in OTHER_TOOLS]
    own.append(
        (".csv", b"# note\nprompt,__expected,__metadata:skill\nsum it,skill-used:ledger,x\nscan it,contains-any: a,\n")
    )
    more = [(file.suffix, file.read_bytes()) for file in sorted(options.samples.glob("*.*"))] if options.samples else []
    rng, outcomes, end = random.Random(options.seed), Counter[str](), time.monotonic() + options.seconds
    folder = Path(tempfile.mkdtemp(prefix="fuzz-queries-"))
    print(f"After a failure, the input is in {folder}/evals")
    # A hang is counted in processor time, so that a busy machine raises no alarm.
    faulthandler.register(signal.SIGPROF, chain=True)
    while time.monotonic() < end:
        suffix, data = rng.choice(more if more and rng.random() < 0.1 else own)
        shutil.rmtree(folder)
        (folder / "evals").mkdir(parents=True)
        file = folder / "evals" / f"triggers{suffix}"
        file.write_bytes(damaged(data, rng))
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        outcomes[attempt(Skill(folder, "ledger", "Sums ledgers.", "", {}, ""), file)] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    shutil.rmtree(folder)
    print(f"{outcomes.total():,} inputs, no traceback or hang: {dict(outcomes)}")


if __name__ == "__main__":
    main()
