#!/usr/bin/env python3
"""Set up, and optimize a shipped example. It needs no key, and changes no skill."""

import argparse

from provision import BIN, local_extra, python_packages, run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true", help="judge and write with a real model, a download of 6.2 GB")
    parser.add_argument("--yes", action="store_true", help="download the model without being asked")
    options = parser.parse_args()

    python_packages(tests=False)
    if options.local:
        local_extra()
    flags = ["--client", "local" if options.local else "offline", "--drafts", "0", *["--yes"] * options.yes]
    run(BIN / "optimize-description", "trigger_sets/csv-cleanup", *flags)
    print(f"\nThe program is installed as {BIN / 'optimize-description'}")
