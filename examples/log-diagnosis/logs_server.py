"""An MCP server with one made-up hour of a web shop's logs, in which a deployment goes wrong."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

Service = Literal["gateway", "checkout", "search"]

START = datetime(2026, 3, 2, 14, 0)
DEPLOYED = 20 * 60
POOL_RUNS_DRY = 22 * 60

server = MCPServer("logs")


class Entry(NamedTuple):
    level: str
    service: Service
    message: str


def entries_at(second: int) -> Iterator[Entry]:
    request = f"request={second * 7919 % 65536:04x}"
    if second == 5 * 60:
        yield Entry("INFO", "search", "deployed version=8.0.3 changed=synonyms")
    if second == DEPLOYED:
        yield Entry("INFO", "checkout", "deployed version=2.14.0 changed=db_pool_size:50->5")
    if second % 4 == 0:
        yield Entry("INFO", "search", f"query served {request} ms={20 + second % 37}")
    if second % 9 == 0:
        yield Entry("WARN", "search", f"CACHE-101 cache miss {request}")
    if second % 400 == 30:
        yield Entry("ERROR", "gateway", f"TLS-017 client closed the handshake {request}")
    if second % 12 == 0 and second >= POOL_RUNS_DRY:
        yield Entry("ERROR", "checkout", f"DB-053 no free connection after 5000 ms {request}")
        yield Entry("ERROR", "gateway", f"HTTP-504 checkout did not answer {request}")
    elif second % 6 == 0:
        yield Entry("INFO", "checkout", f"order paid {request} ms={90 + second % 53}")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def fetch(service: Service | None = None, minutes: int = 60) -> str:
    """Get the log of the last minutes, up to 60, oldest line first. The default is all services."""
    lines = [
        f"{START + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ} {' '.join(entry)}"
        for second in range(max(0, 60 - minutes) * 60, 3600)
        for entry in entries_at(second)
        if service in (None, entry.service)
    ]
    return "\n".join(lines) or "No lines match."


if __name__ == "__main__":
    server.run()
