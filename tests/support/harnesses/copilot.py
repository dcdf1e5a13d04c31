from tests.support.harness import CLIENTS_BIN, Harness


def configure(url, home):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy-key",
        # Unpacked once beside the install, and not into each test's HOME.
        "COPILOT_PKG_CACHE_HOME": str(CLIENTS_BIN.parent / ".cache/copilot"),
    }


HARNESS = Harness("copilot", "copilot", "gpt-4.1", configure, user_skills=".copilot/skills")
