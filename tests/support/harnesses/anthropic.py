from tests.support.harness import Harness
from tests.support.harnesses.claude_code import configure

HARNESS = Harness("anthropic", None, None, configure, user_skills=".claude/skills", cheap=True)
