import pytest

from tests.support.cases import QUERIES
from tests.support.scripted.script import loads_when
from tests.support.scripted.server import ScriptedServer


@pytest.fixture
def with_settings(cli, make_skill, tmp_path):
    skill = make_skill(queries=QUERIES, parent=tmp_path / "skills")

    def run(settings, *flags, file="optimize-description.toml"):
        (tmp_path / file).write_text(settings, encoding="utf-8")
        return cli("eval", skill, "--json", *flags)

    return run


def test_a_commands_table_wins_over_the_top_and_flags_win_over_both(with_settings):
    settings = (
        "\ufeffruns = 5\nwindow = 4\nthreshold = 0.9\nmax-chars = 300\n[eval]\nwindow = 2\n[optimize]\nruns = 9\n"
    )
    result = with_settings(settings, "--threshold", 0.3).json
    assert (result["runs"], result["window"], result["threshold"]) == (5, 2, 0.3)
    assert with_settings(settings, "--isolated").json["runs"] == 3


def test_pyproject_holds_settings_too_with_paths_from_its_own_folder(with_settings, make_skill, tmp_path):
    make_skill("other", parent=tmp_path / "skills")
    ran = with_settings('[tool.optimize-description]\ncatalog = "skills"\n', file="pyproject.toml")
    assert list(ran.json["neighbours"]) == ["other"]


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ("max_trails = 5", "Did you mean `max-trials`?"),
        ("[chek]\nruns = 5", "Did you mean `check`?"),
        ("[check]\nrusn = 5", "Did you mean `runs`?"),
        ("[eval]\nmax-age = 5", "`max-age` for eval, which does not take it"),
        ('lint = "set.json"', "it is a command"),
        ("fixtures = true", "not a path"),
        ("tool.optimize-description = 1", "not a table"),
        ("runs = 0", "runs in "),
        ("runs = = 1", "line 1"),
        ("runs = 2\nseed =\xa01", "Line 2 has a no-break space"),
        ("yes = true", "--yes on the command line"),
        ('junit = "out.xml"', "--junit on the command line"),
        ('fixtures = "../.."', "outside its own folder"),
        ('client-option = ["codex:model_providers.x.base_url=http://127.0.0.1:9"]', "--client-option on the"),
        ('[client-option.provider]\nbaseURL = "http://127.0.0.1:9"', "`provider.baseURL`"),
    ],
)
def test_a_wrong_or_unsafe_setting_is_refused_with_its_file(with_settings, settings, told):
    ran = with_settings(settings)
    assert ran.code == 2
    assert told in ran.json["error"]["message"]
    assert "optimize-description.toml" in ran.json["error"]["message"]


def test_a_file_cannot_start_a_command_client_even_with_yes(with_settings, agent):
    settings = f'client = "{agent.spec}"'
    assert (with_settings(settings, "--yes").code, agent.requests) == (2, [])
    assert with_settings(settings, "--client", "offline").code == 0


@pytest.mark.slow
def test_naming_a_paid_client_in_a_file_is_no_consent(with_settings, monkeypatch):
    with ScriptedServer(loads_when("ledger-report", lambda request: False)) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        settings = 'client = "anthropic"\nruns = 1'
        assert (with_settings(settings).code, with_settings(settings, "--dry-run").code, server.requests) == (2, 0, [])
        assert with_settings(settings, "--yes").json["spend"]["trials"] == 11


@pytest.mark.parametrize("file", ["pyproject.toml", "optimize-description.toml"])
@pytest.mark.parametrize("table", ['[tool."optimize-description"]', "[tool.optimize_description]"])
def test_the_table_is_found_however_it_is_written(with_settings, file, table):
    assert with_settings(f"{table}\nruns = 2", file=file).json["runs"] == 2


def test_a_pyproject_that_only_mentions_the_table_hides_no_settings(with_settings, tmp_path):
    (tmp_path / "skills/pyproject.toml").write_text("# See [tool.optimize-description] above.")
    assert with_settings("runs = 2").json["runs"] == 2


def test_a_flag_switches_off_what_the_file_switched_on(cli, make_skill, tmp_path):
    skill = make_skill(description="Reports.")
    (tmp_path / "optimize-description.toml").write_text("strict = true")
    assert (cli("lint", skill).code, cli("lint", skill, "--no-strict").code) == (1, 0)


def test_a_file_that_was_pasted_with_its_code_fence_is_read(with_settings):
    assert with_settings("```toml\nruns = 2\n```\n").json["runs"] == 2
