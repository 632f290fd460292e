"""The programs under measurement, each as one process with a folder of its own."""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path

from aiohttp import web
from instant_model import ANSWER, InstantModel, file_text, order
from lean_slack import LeanSlack

FILES = 10
LIFTED = """
[limits]
concurrent_runs = 20000
queued_messages = 20000
messages_per_minute = 100000
room_messages_per_minute = 100000
tokens_per_day = 1000000000
"""


class Subject(ABC):
    name: str
    spacing = 0.0
    process: asyncio.subprocess.Process

    def __init__(self, parent: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.model, self.app = InstantModel(), web.Application(client_max_size=1 << 26)
        self.app.router.add_post("/v1/chat/completions", self.model.handle)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.server = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.1)

    async def spawn(self, *command: str) -> None:
        if not self.server.sites:
            await self.server.setup()
            await web.SockSite(self.server, self.listener, backlog=20_000).start()
        environment = {
            "HOME": str(self.folder),
            "PATH": "/usr/bin:/bin",
        }
        environment["TIKTOKEN_CACHE_DIR"] = f"{os.environ['BENCH_FOLDER']}/tiktoken"
        pipe = subprocess.PIPE
        with (self.folder / "log").open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *command, cwd=self.folder, env=environment, stdin=pipe, stdout=pipe, stderr=log
            )

    async def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    def cpu_ms(self) -> float:
        """User and system time of all its threads, from Linux's clock for that process."""
        return time.clock_gettime(~self.process.pid << 3 | 2) * 1e3

    def mebibytes(self, figure: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{figure}:")[1].split()[0]) / 1024

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def turn(self, conversation: int, text: str) -> None: ...

    @abstractmethod
    async def put_files(self) -> None: ...

    @abstractmethod
    async def turn_near_files(self, text: str) -> None:
        """In a new conversation."""

    @abstractmethod
    async def settle(self) -> None:
        """Waits for what the turns so far have left to be done in the background."""


class Peer(Subject):
    # Seconds between a crowd's messages, and its replies. nanobot refuses over 64 in one moment.
    spacing = 0.05

    def __init__(self, parent: Path, name: str) -> None:
        super().__init__(parent)
        self.name, self.conversations = name, 1_000_000
        self.waiting: dict[str, asyncio.Future[str]] = {}
        (self.folder / "files").mkdir()

    async def start(self) -> None:
        driver = Path(__file__).with_name("peer.py")
        await self.spawn(sys.executable, str(driver), self.name, f"{self.url}/v1")
        self.reading = asyncio.create_task(self.read(self.process))

    async def read(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        async for line in process.stdout:
            conversation, answer = json.loads(line)
            self.waiting.pop(conversation).set_result(answer)

    async def turn(self, conversation: int, text: str) -> None:
        assert self.process.stdin
        answer = self.waiting[str(conversation)] = asyncio.get_running_loop().create_future()
        self.process.stdin.write(json.dumps([str(conversation), text]).encode() + b"\n")
        if await answer != ANSWER:
            raise RuntimeError(f"{self.name} answered {answer.result()}")

    async def put_files(self) -> None:
        for number in range(FILES):
            (self.folder / "files" / f"{number}.txt").write_text(file_text(number))

    async def turn_near_files(self, text: str) -> None:
        self.conversations += 1
        await self.turn(self.conversations, text)

    async def settle(self) -> None:
        pass


class Teamhand(Subject):
    name = "Teamhand"

    def __init__(self, parent: Path, redis_url: str | None = None) -> None:
        """With Redis it is on a new Postgres database, and without on SQLite."""
        super().__init__(parent)
        self.slack, self.database_url, store = LeanSlack(), None, ""
        self.app.router.add_route("*", "/api/{method}", self.slack.handle_call)
        self.app.router.add_get("/socket", self.slack.handle_socket)
        if redis_url:
            self.database_url, name = os.environ["TEAMHAND_TEST_POSTGRES"], os.urandom(6).hex()
            self.sql(f"CREATE DATABASE bench_{name}")
            self.database_url = f"{self.database_url.rsplit('/', 1)[0]}/bench_{name}"
            store = f'store = {{ database_url = "{self.database_url}", redis_url = "{redis_url}" }}'
        (self.folder / "teamhand.toml").write_text(f"""{store}
            data_dir = "data"
            http.listen = "127.0.0.1:0"
            model = {{ base_url = "{self.url}/v1", name = "instant", context_window = 128000 }}
            [slack]
            bot_token = "xoxb-bench"
            app_token = "xapp-bench"
            api_url = "{self.url}/api"
            paced = false
            {LIFTED}""")

    def sql(self, statement: str) -> list[str]:
        """The first column of each row."""
        if self.database_url:
            psql = Path(os.environ["TEAMHAND_TEST_POSTGRES_BIN"]) / "psql"
            command = [str(psql), "-XqAtc", statement, self.database_url]
            return subprocess.check_output(command, text=True).split()
        with closing(sqlite3.connect(self.folder / "data/teamhand.db", timeout=60)) as link, link:
            return [str(row[0]) for row in link.execute(statement)]

    async def start(self) -> None:
        self.slack.connected.clear()
        await self.spawn(os.environ["TEAMHAND_BIN"], "serve")
        await asyncio.wait_for(self.slack.connected.wait(), 60)

    async def turn(self, conversation: int, text: str) -> None:
        await self.slack.say(conversation, text, ANSWER)

    async def put_files(self) -> None:
        await self.turn_near_files(order("write", FILES))

    async def turn_near_files(self, text: str) -> None:
        await self.slack.say(0, text, ANSWER, in_channel=True)

    async def settle(self) -> None:
        unindexed = "SELECT 1 FROM sessions WHERE indexed_seq < last_seq AND lineage = '[]' LIMIT 1"
        while await asyncio.to_thread(self.sql, unindexed):
            await asyncio.sleep(0.25)
