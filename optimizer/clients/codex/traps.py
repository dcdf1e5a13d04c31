"""What makes Codex skip, hide or misread a skill."""

from optimizer.skills.lint.traps import FolderSearch, ManifestRules, Traps

TRAPS = Traps(
    client="codex",
    product="Codex",
    fails_on=lambda value: value.wrapped or value.in_quotes or value.first_line.startswith("*"),
    refuses_bom=True,
    refuses_repeated=lambda key: key in ("name", "description", "metadata"),
    strict_types={"metadata": dict},
    cuts_at=1024,
    hiding_files={"agents/openai.yaml": ("policy", "allow_implicit_invocation")},
    search=FolderSearch(
        depth=6,
        skips_folder=lambda name: name.startswith(".") and name != ".system",  # That one has its bundled skills.
        skips_linked_files=True,
        skips_links_in_plugins=True,
        declared="replaces",
    ),
    own_manifests=(".codex-plugin/plugin.json",),
    manifest_rules=ManifestRules(refuses_bom=True),
)
