"""What makes Copilot CLI skip, hide or misread a skill."""

from optimizer.skills.lint.traps import FolderSearch, Traps

TRAPS = Traps(
    client="copilot",
    product="Copilot CLI",
    fails_on=lambda value: True,  # It has no fallback for broken YAML.
    refuses_repeated=lambda key: True,
    strict_types={"argument-hint": str, "user-invocable": bool, "disable-model-invocation": bool},
    skips_over=1024,
    hiding_flags=("disable-model-invocation",),
    bundled_skills=("customize-cloud-agent", "github-pr-media"),
    search=FolderSearch(skips_folder=lambda name: name.startswith("."), stops_at_skills=True, declared="replaces"),
    own_manifests=("plugin.json", ".plugin/plugin.json", ".github/plugin/plugin.json"),
)
