"""Agent Plugins, the format for plugins that several clients share."""

from optimizer.skills.plugins import Plugin


def is_portable(plugin: Plugin) -> bool:
    """Whether the `plugin.json` at the plugin's root declares that format."""
    return str(plugin.manifests.get("plugin.json", {}).get("$schema")).startswith("https://agent-plugins.org/")
