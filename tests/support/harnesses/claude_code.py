from tests.support.harness import Harness


def configure(url, home):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key"}


HARNESS = Harness("claude-code", "claude", None, configure, user_skills=".claude/skills", cheap=True, sandboxed=True)
