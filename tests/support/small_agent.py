"""A third party's agent, plugged in by the `command` protocol. It asks the scripted server, and has two tools."""

import json
import os
import sys
from pathlib import Path
from urllib.request import urlopen

MOST_TURNS = 5


def converse(task):
    skills = {skill["name"]: skill for skill in task.get("skills", [])}
    listing = "\n".join(f"- {name}: {skill['description']}" for name, skill in skills.items())
    tools = {"trigger": ["Skill"], "complete": [], "run": ["Skill", "Write"]}[task["task"]]
    prompt = task.get("query") or task["prompt"]
    loaded = [task["invoke"]] if task.get("invoke") else []
    messages = [{"role": "user", "content": "".join(Path(skills[n]["path"]).read_text() for n in loaded) + prompt}]
    body = {
        "model": "small",
        "system": task.get("system") or f"The following skills are available for use with the Skill tool:\n\n{listing}",
        "tools": [{"name": name} for name in tools],
        "messages": messages,
    }
    usage = {"input_tokens": 0, "output_tokens": 0}
    for _ in range(MOST_TURNS):
        with urlopen(os.environ["SMALL_AGENT_URL"], json.dumps(body).encode()) as response:
            reply = json.load(response)
        usage = {key: count + reply["usage"][key] for key, count in usage.items()}
        calls = [block for block in reply["content"] if block["type"] == "tool_use"]
        if not calls:
            break
        for call in calls:
            if call["name"] == "Skill":
                loaded.append(call["input"]["skill"])
            elif call["name"] == "Write" and "Write" in tools:
                Path(Path(call["input"]["file_path"]).name).write_text(call["input"]["content"])
        messages += [{"role": "assistant", "content": calls}, {"role": "user", "content": "Go on."}]
    return {"text": reply["content"][0].get("text", ""), "loaded": loaded, "usage": usage}


if __name__ == "__main__":
    json.dump(converse(json.load(sys.stdin)), sys.stdout)
