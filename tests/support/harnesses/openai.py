from tests.support.harness import Harness


def configure(url, home):
    """No key is set, as for a local server."""
    return {"OPENAI_BASE_URL": f"{url}/v1"}


HARNESS = Harness("openai", None, "scripted:8b", configure, user_skills=".claude/skills", cheap=True)
