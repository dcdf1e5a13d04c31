"""An environment built from nothing."""

import os
import shutil
import sys
from pathlib import Path

# Only these come from the machine, so that no client installed on it can be found.
_PROGRAMS = """
    actionlint
    awk basename bash bwrap cat chmod chromium chromium-browser cp curl cut date diff dirname echo env false find
    getconf git grep head id ldd ln ls mkdir mktemp mv node nohup printf ps pwd readlink realpath rg rm sed setsid sh
    sleep socat sort stat tail tar tee test touch tr true uname wc which whoami xargs
""".split()  # noqa: SIM905
_TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
_FOUND = {name: shutil.which(name, path=f"{_TOOLS}{os.pathsep}{os.environ.get('PATH', '')}") for name in _PROGRAMS}


def bare_environment(home, scratch):
    programs = scratch / "programs"
    if not programs.exists():
        programs.mkdir()
        for name, path in {**_FOUND, "python3": Path(sys.executable).resolve()}.items():
            if path:
                (programs / name).symlink_to(path)
    return {"PATH": str(programs), "HOME": str(home), "LANG": "C.UTF-8"}
