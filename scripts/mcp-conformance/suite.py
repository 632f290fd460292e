"""Runs client scenarios one by one, and prints a line for each."""

import re
import subprocess
import sys
from pathlib import Path

DRIVER = Path(__file__).with_name("driver.py")
# These are reported, and do not fail the check. docs/mcp.md explains them.
KNOWN = {
    "auth/2025-03-26-oauth-metadata-backcompat": "its issuer does not match its metadata's address",
    "json-schema-2020-12-preservation": "$schema is left out of what models are sent",
}


def main(suite: str, logs: str, *wanted: str) -> int:
    listing = subprocess.check_output(["node", suite, "list", "--client"], text=True)
    Path(logs).mkdir(exist_ok=True)
    failures = 0
    for scenario, versions in re.findall(r"- (\S+) (.*)", listing):
        if wanted and scenario not in wanted:
            continue
        log = Path(logs, scenario.replace("/", "-") + ".log")
        command = ["node", suite, "client", "--scenario", scenario, "--timeout", "90000"]
        command += ["--command", f"{sys.executable} {DRIVER}"]
        with log.open("w") as output:
            run = subprocess.run(command, stdout=output, stderr=output, cwd=logs, check=False)
        tally = "".join(re.findall(r"Passed: (.*)", log.read_text())[-1:])
        if run.returncode == 0:
            print(
                f"{'none' if tally.startswith('0/0') else 'pass'}  {scenario}: {tally}", flush=True
            )
        elif "extension" in versions or scenario in KNOWN:
            why = KNOWN.get(scenario, "an extension that is not built")
            print(f"fail  {scenario}: {tally}; known cause: {why}", flush=True)
        else:
            failures += 1
            print(f"FAIL  {scenario}: {tally}; see {log}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
