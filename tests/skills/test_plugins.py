"""Which plugin a skill belongs to."""

import pytest

from optimizer.clients.registry import plugin_manifests
from optimizer.skills.plugins import PluginFinder
from tests.support.ledger import write_skill
from tests.support.places import write_files

MANIFEST = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"


def plugin_name(root, folder):
    skill = write_skill((root / folder).parent, (root / folder).name)
    plugin = PluginFinder(plugin_manifests()).plugin_of(skill.folder)
    return plugin and plugin.name


@pytest.mark.parametrize(
    ("files", "folder", "name"),
    [
        ({MANIFEST: {"name": "books"}}, "skills/sums", "books"),
        ({MANIFEST: "\ufeff" + '{"name": "books"}'}, "skills/sums", "books"),
        ({".codex-plugin/plugin.json": {"name": "books"}}, "skills/sums", "books"),
        ({"gemini-extension.json": {"name": "books"}}, "skills/sums", "books"),
        ({MANIFEST: {"name": "books", "skills": "./extra/"}}, "extra/sums", "books"),
        ({MANIFEST: {"name": "books"}}, "extra/sums", None),
        ({f"sums/{MANIFEST}": {"name": "books"}}, "sums", "books"),
        ({MANIFEST: {"name": "books", "skills": ["./sums"]}}, "sums", "books"),
        ({MANIFEST: {"name": "books"}}, ".claude/skills/sums", None),
        ({f"a/{MANIFEST}": {"name": "books", "skills": ["../skills"]}}, "skills/sums", None),
        ({MARKETPLACE: {"plugins": [{"name": "books", "source": "./all/b"}]}}, "all/b/skills/sums", "books"),
        (
            {MARKETPLACE: {"metadata": {"pluginRoot": "./all"}, "plugins": [{"name": "books", "source": "b"}]}},
            "all/b/skills/sums",
            "books",
        ),
        ({MARKETPLACE: {"plugins": [{"name": "far", "source": {"repo": "a/b"}}, 7]}}, "skills/sums", None),
        ({MANIFEST: {"name": "books"}, "skills/inner/.git/HEAD": ""}, "skills/inner/sums", None),
    ],
)
def test_a_skill_belongs_to_the_plugin_that_would_load_it(tmp_path, files, folder, name):
    assert plugin_name(write_files(tmp_path, files), folder) == name


def test_a_marketplace_can_divide_one_folder_among_plugins(tmp_path):
    entries = [{"name": name, "source": "./", "skills": [f"./skills/{name}-skill"]} for name in ("one", "two")]
    write_files(tmp_path, {MARKETPLACE: {"plugins": entries}})
    names = [plugin_name(tmp_path, f"skills/{name}-skill") for name in ("one", "two", "three")]
    assert names == ["one", "two", None]
