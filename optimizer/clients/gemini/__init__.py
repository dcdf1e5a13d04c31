"""Google's Gemini CLI."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import Traps

FACTS = CliFacts(
    executable="gemini",
    npm_package="@google/gemini-cli",
    settings_names=(".gemini", ".agents"),
    traps=Traps(client="gemini", product="Gemini CLI", needs_name=True),
)
