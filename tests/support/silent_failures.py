"""Skills whose frontmatter is sound and that may still not load, each with what the real clients make of it."""

import json

from tests.support.frontmatters import write_skill
from tests.support.places import write_files

GOOD = "description: Use when sorting mail."

_HOOK = "hooks:\n  Stop:\n    - hooks:\n        - {type: command, command: 'true'}"

# Each is a frontmatter line, and whether Claude Code then asks before the model may load the skill.
APPROVALS = {
    "allowed-tools: Read": True,
    "allowed-tools:\n  - Bash(lpr *)": True,
    "disallowed-tools: Write": True,
    _HOOK: True,
    "allowed-tools: []": False,
    'allowed-tools: ""': False,
    "hooks: {}": False,
    "model: sonnet\neffort: high": False,
}

# Each is a body, and whether it fails the load where nothing is granted.
BODIES = {
    "Inbox: !`./count.sh`": True,
    "```text\nInbox: !`./count.sh`\n```": True,
    "`` !`./count.sh` ``": True,
    "```!\npwd\n./count.sh\n```": True,
    "!`ls | awk '{print}'`": True,
    "!`git fetch`": True,
    "!`git branch topic`": True,
    "!`ls > list.txt`": True,
    "!`echo $(pwd)`": True,
    '!`echo "$INBOX"`': True,
    "!`ls ~/mail`": True,
    "Done!`./count.sh`": False,
    "```text\nInbox: \\!`./count.sh`\n```": False,
    "``` !\n./count.sh\n```": False,
    "Say `hello !` and `goodbye`.": False,
    "```!\n# Where are we?\npwd\n```": False,
    "!`git status --short 2>/dev/null || echo 'no $repo > here; sorry'`": False,
    "!`git branch --show-current 2>&1 | head -1`": False,
    "!`if [ -f mail ]; then cat mail; fi`": False,
    "!`ls ${CLAUDE_SKILL_DIR} $ARGUMENTS`": False,
}

# Each is a value of allowed-tools, a command, and whether that fails the load.
GRANTS = (
    ("Bash", "echo $(./count.sh)", False),
    ("Read, Bash(./count.sh *)", "./count.sh | head -1", False),
    ("Read Bash(sh:*)", "sh count.sh new", False),
    ("Bash(sh ${CLAUDE_SKILL_DIR}/*)", "sh ${CLAUDE_SKILL_DIR}/count.sh", False),
    ("Bash(./count.sh *)\narguments: inbox", "./count.sh $inbox", False),
    ("Bash(find *)", "find . -name mail -exec cat {} +", True),
    ("Bash(./count.sh)", "./count.sh new", True),
    ("Bash(./count.sh)", "./count.sh && sh count.sh", True),
)


def write_loading_skill(parent, name="demo", fields="", body=""):
    text = f"---\nname: {name}\n{GOOD}\n{fields}\n---\nThe body of {name}.\n{body}\n"
    return write_skill(parent, text.encode(), name, {"count.sh": "echo 3\n"})


def fill_skills_folder(folder, elsewhere, prefix=""):
    """Write skills in odd places of a skills folder. Returns the clients that do not find each, by its name."""

    def write(place, name):
        return write_skill(place, name=prefix + name)

    write(write(folder, "outer").parent, "inner")
    write(folder / "post", "second-level")
    write(folder / "a/b/c/d/e", "sixth-level")
    write(folder / "a/b/c/d/e/f", "seventh-level")
    write(folder / ".drafts", "hidden")
    (folder / f"{prefix}linked-folder").symlink_to(write(elsewhere, "linked-folder").parent)
    (folder / f"{prefix}linked-file").mkdir()
    (folder / f"{prefix}linked-file/SKILL.md").symlink_to(write(elsewhere, "linked-file"))
    shallow = {"claude-code", "gemini"}
    missed = {
        "outer": set(),
        "inner": shallow | {"copilot"},
        "second-level": shallow,
        "sixth-level": shallow,
        "seventh-level": shallow | {"codex"},
        "hidden": shallow | {"codex", "opencode", "copilot"},
        "linked-folder": set(),
        "linked-file": {"codex"},
    }
    return {prefix + name: clients for name, clients in missed.items()}


def write_odd_plugins(parent, manifest, elsewhere):
    """Write plugins with odd layouts and manifests. Returns the clients that do not find each skill, by its name."""

    def plugin(name, edit=lambda text: text, **keys):
        return write_files(parent / name, {manifest: edit(json.dumps({"name": name, "version": "1.0.0", **keys}))})

    missed = fill_skills_folder(plugin("usual") / "skills", elsewhere, "plugged-")
    declaring = plugin("declaring", skills=["./skills/post", "./extra/declared-alone"])
    write_skill(declaring / "skills", name="undeclared")
    write_skill(declaring / "skills/post", name="declared-group")
    write_skill(declaring / "extra", name="declared-alone")
    write_skill(plugin("comma", lambda text: text.replace("}", ",}")) / "skills", name="after-comma")
    write_skill(plugin("mark", lambda text: "\ufeff" + text) / "skills", name="after-mark")
    write_skill(plugin("nameless", lambda text: text.replace('"name"', '"title"')) / "skills", name="no-name")
    write_skill(plugin("undated", lambda text: text.replace('"version"', '"x"')) / "skills", name="no-version")
    return missed | {
        "plugged-linked-folder": {"codex"},
        "undeclared": {"codex", "copilot"},
        "declared-group": {"gemini"},
        "declared-alone": {"gemini"},
        "after-comma": {"claude-code", "codex", "gemini"},
        "after-mark": {"codex", "gemini"},
        "no-name": {"claude-code", "gemini"},
        "no-version": {"gemini"},
    }


def write_hiding_skills(folder):
    """Write skills with settings that may hide them. Returns the clients that do not list each, by its name."""
    claude, copilot = {"claude-code"}, {"copilot"}
    settings = {
        "disable-model-invocation: true": claude | copilot,
        "disable-model-invocation: 1": claude | copilot,
        'disable-model-invocation: "On"': claude | copilot,
        "disable-model-invocation: 2": copilot,
        "disable-model-invocation:": copilot,
        "disable-model-invocation: false": set(),
        'paths: "**/*"': claude,
        'paths: "**, *.{eml,msg}"': claude,
        'paths: "**"': set(),
        'paths: ["**/**"]': set(),
    }
    missed = {}
    for number, (line, clients) in enumerate(settings.items()):
        write_skill(folder, f"{GOOD}\n{line}", f"setting-{number}")
        missed[f"setting-{number}"] = clients
    write_skill(folder, name="policy", files={"agents/openai.yaml": "policy: {allow_implicit_invocation: false}"})
    return missed | {"policy": {"codex"}}
