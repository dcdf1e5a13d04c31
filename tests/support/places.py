"""The places where skills really live: a git project, and a plugin."""

import json
import subprocess
from pathlib import Path

from tests.support.ledger import write_skill

PLUGIN = "back-office"


def write_files(root: Path, files):
    """Write each file, given by its path from `root`. A value that is not text is written as JSON."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def git(folder: Path, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder: Path):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Add the files")
    return folder


def write_plugin(root: Path, skills, name=PLUGIN, manifest=".claude-plugin/plugin.json"):
    """A plugin with these skills, which are a map of name to description."""
    write_files(root, {manifest: {"name": name, "version": "1.0.0", "description": "Office work."}})
    for skill, description in skills.items():
        write_skill(root / "skills", skill, description)
    return root


def contents(folder: Path):
    """Every file's bytes and every link's target, to show that a folder is as it was."""
    return {
        path: path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
