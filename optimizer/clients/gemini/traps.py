"""What makes Gemini CLI skip, hide or misread a skill."""

from optimizer.skills.lint.traps import Traps

TRAPS = Traps(client="gemini", product="Gemini CLI", needs_name=True)
