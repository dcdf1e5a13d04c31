import os

from tests.support.harness import CLIENTS_BIN, Harness


def configure(url, home):
    return {
        # Its sandbox builds a network namespace with many of the system's programs.
        "PATH": os.pathsep.join([str(CLIENTS_BIN), os.environ["PATH"], os.defpath, "/usr/sbin"]),
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy-key",
        # Unpacked once beside the install, and not into each test's HOME.
        "COPILOT_PKG_CACHE_HOME": str(CLIENTS_BIN.parent / ".cache/copilot"),
    }


HARNESS = Harness(
    "copilot",
    "copilot",
    "gpt-4.1",
    configure,
    user_skills=".copilot/skills",
    # Containers often have no tunnel device, and no package can supply one.
    sandboxed=os.access("/dev/net/tun", os.W_OK),
    bare_command=("copilot", "--model=gpt-4.1", "--no-auto-update"),
    instruction_files=(
        *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/rules/totals.md"),
        *(".github/copilot-instructions.md", ".github/instructions/totals.instructions.md"),
    ),
    plugin_manifest=".claude-plugin/plugin.json",
    install_plugin=lambda plugin, home: [f"--plugin-dir={plugin}"],
)
