"""What makes Codex skip, hide or misread a skill."""

from optimizer.skills.lint.traps import Traps

TRAPS = Traps(
    client="codex",
    product="Codex",
    fails_on=lambda value: value.wrapped or value.in_quotes or value.first_line.startswith("*"),
    refuses_bom=True,
    refuses_repeated=lambda key: key in ("name", "description", "metadata"),
    strict_types={"metadata": dict},
    cuts_at=1024,
    hiding_files={"agents/openai.yaml": ("policy", "allow_implicit_invocation")},
)
