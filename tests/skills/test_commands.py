import json
import shlex

from tests.support.frontmatters import write_skill


def test_lint_prints_the_place_the_clients_and_the_fix_then_fixes(cli, tmp_path):
    file = write_skill(tmp_path, "description: Use when: asked")
    ran = cli("lint", tmp_path)
    assert ran.code == 1
    assert f"{file}:3: error unquoted-colon" in ran.out and "Copilot CLI" in ran.out and "--fix" in ran.out
    finding = cli("lint", file, "--json").json["findings"][0]
    assert finding.items() >= {"path": str(file), "line": 3, "rule": "unquoted-colon", "severity": "error"}.items()
    assert cli("lint", tmp_path, "--ignore", "unquoted-colon", "--strict").code == 0

    ran = cli("lint", tmp_path, "--fix")
    assert ran.code == 0 and "Fixed unquoted-colon" in ran.out and "no findings" in ran.out


def test_a_skills_text_stays_text_in_the_terminal(cli, tmp_path):
    write_skill(tmp_path, b'---\nname: "[/red]\\e[2J"\ndescription: Use when asked.\n---\n')
    ran = cli("lint", tmp_path)
    assert "[/red]" in ran.out and "\x1b" not in ran.out


def test_apply_prints_the_change_and_a_command_that_takes_it_back(cli, tmp_path):
    file = write_skill(tmp_path, "description: Old one")
    before = file.read_bytes()
    run = tmp_path / "it's a run"
    run.mkdir()
    edits = [{"path": str(file), "part": "description", "before": "Old one", "after": "New [one]"}]
    (run / "result.json").write_text(json.dumps({"format_version": 1, "kind": "optimize", "edits": edits}))

    ran = cli("apply", run)
    assert ran.code == 0 and "- Old one\n+ New [one]\n" in ran.out
    assert "already applied" in cli("apply", run).out
    assert cli(*shlex.split(ran.out.partition("optimize-description ")[2])).code == 0
    assert file.read_bytes() == before

    file.write_bytes(before.replace(b"Old", b"Edited"))
    ran = cli("apply", run, "--json")
    assert ran.code == 2 and "edited after this run" in ran.json["error"]["message"]
