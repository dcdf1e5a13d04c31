"""What the real clients make of frontmatter: the ground for lint's rules and for how descriptions are written."""

import pytest

from optimizer.skills.read import load_skill
from optimizer.trials.listing import capture_listing
from optimizer.trials.preflight import spoiling_findings
from optimizer.trials.setup import Setup
from tests.support.frontmatters import HARD_TEXTS, SOUND, TRAPS, skill_file, write_skill
from tests.support.harness import all_harnesses
from tests.support.scripted.server import ScriptedServer

HARNESSES = {name: harness for name, harness in all_harnesses().items() if harness.binary}


def words(text):
    return (text or "").split()


@pytest.mark.real_client
@pytest.mark.parametrize("client", HARNESSES)
def test_candidates_read_alike_and_lint_names_each_client_that_a_trap_hurts(tmp_path, monkeypatch, client):
    def load(name, lines):
        return load_skill(write_skill(tmp_path / "skills", lines, name=name))

    sound = [load(name, lines) for name, (lines, _) in SOUND.items()]
    for style in ("plain", "folded"):
        sound += [load(f"{style}{n}", SOUND[style][0]).with_description(text) for n, text in enumerate(HARD_TEXTS)]
    # The long one would crowd the listing, a cut at # reads the same here, and Gemini CLI drops outer quotes.
    passed_over = ("long", "hash", "hash-alone", "phrases")
    traps = [load(name, lines) for name, (lines, *_) in TRAPS.items() if name not in passed_over]
    traps += [
        load("bom", ("\ufeff" + skill_file(SOUND["plain"][0], "bom")).encode()),
        load("blank", ("\n" + skill_file(SOUND["plain"][0], "blank")).encode()),
        load("nameless", b"---\ndescription: Use when asked.\n---\n"),
    ]
    with ScriptedServer() as server:
        HARNESSES[client].connect(server.url, monkeypatch)
        shown = capture_listing(HARNESSES[client].open(), Setup((*sound, *traps)), timeout=180).entries

    assert {s.name: words(shown.get(s.name)) for s in sound} == {s.name: words(s.description) for s in sound}
    hurt = {skill.name for skill in traps if words(shown.get(skill.name)) != words(skill.description)}
    found = (each for skill in traps for each in spoiling_findings(skill, [client]) if client in each.clients)
    warned = {each.path.parent.name for each in found if each.rule != "needs-approval"}  # That skill is still listed.
    assert hurt == warned
