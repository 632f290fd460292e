"""Counts a log's warnings and errors by code, and finds the deployment just before each began."""

import argparse
import json
import re
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path

LINE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)Z (INFO|WARN|ERROR) (\S+) (.+)")
CODE = re.compile(r"[A-Z]+-\d+")
JUST_BEFORE = timedelta(minutes=10)


@dataclass
class Finding:
    code: str
    service: str
    count: int
    first: str
    last: str
    example: str
    after_deployment: str | None


def summarise(entries: Iterable[tuple[str, ...]]) -> list[Finding]:
    findings: dict[tuple[str, str], Finding] = {}
    deployments: dict[str, tuple[datetime, str]] = {}
    for time, level, service, message in sorted(entries, key=lambda entry: entry[0]):
        now = datetime.fromisoformat(time)
        if message.startswith("deployed "):
            deployments[service] = (now, f"{time} {message}")
        if level == "INFO":
            continue
        code = found[0] if (found := CODE.match(message)) else "no code"
        if (code, service) not in findings:
            when, what = deployments.get(service, (datetime.min, None))
            suspect = what if now - when <= JUST_BEFORE else None
            findings[code, service] = Finding(code, service, 0, time, time, message, suspect)
        finding = findings[code, service]
        finding.count += 1
        finding.last = time
    return list(findings.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    log: Path = parser.parse_args().log
    try:
        lines = log.read_text(encoding="utf-8").splitlines()
        entries = [entry.groups() for line in lines if (entry := LINE.fullmatch(line))]
        findings = [asdict(finding) for finding in summarise(entries)]
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {log}: {error}")
    if not entries:
        sys.exit(f"{log} has no line of the form TIME LEVEL SERVICE MESSAGE. Is it the log?")
    summary = {"lines": len(lines), "not_understood": len(lines) - len(entries)}
    print(json.dumps({**summary, "findings": findings}, indent=1))


if __name__ == "__main__":
    main()
