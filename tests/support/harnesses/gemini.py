import json

from tests.support.harness import Harness

SETTINGS = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}


def configure(url, home):
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    (home / ".gemini" / "settings.json").write_text(json.dumps(SETTINGS))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy-key"}


HARNESS = Harness("gemini", "gemini", "gemini-3.8-flash", configure, user_skills=".agents/skills", sandboxed=True)
