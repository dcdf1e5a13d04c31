def test_a_skill_that_the_bare_client_would_not_load_gets_a_notice_even_where_the_rule_is_ignored(check, skills):
    file = skills / "ledger-report/SKILL.md"
    file.write_text(file.read_text() + "\nBalance: !`./balance.sh`\n")
    ran = check("--update-baseline", "--ignore", "inline-shell")
    assert ran.code == 0
    assert "inline-shell" in [notice["code"] for notice in ran.json["skills"][0]["notices"]]
