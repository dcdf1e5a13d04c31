from pathlib import Path

from tests.support.harness import Harness

PROGRAM = Path(__file__).parents[1] / "small_agent.py"


def configure(url, home):
    return {"SMALL_AGENT_URL": f"{url}/v1/messages"}


HARNESS = Harness("command", None, str(PROGRAM), configure, user_skills=".agents/skills", cheap=True)
