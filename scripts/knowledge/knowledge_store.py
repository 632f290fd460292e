"""An empty store on either database, driven through `teamhand knowledge`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

DATABASES = ["sqlite", "postgres"]
# The base URL and the name of each model, by its table under [model].
Models = Mapping[str, Sequence[str]]


@dataclass
class Answer:
    sources: list[str]
    seconds: float


def create_postgres_database() -> str:
    server = urlsplit(os.environ["TEAMHAND_TEST_POSTGRES"])
    name = f"knowledge_{uuid.uuid4().hex}"
    createdb = Path(os.environ["TEAMHAND_TEST_POSTGRES_BIN"], "createdb")
    login = [f"--host={server.hostname}", f"--port={server.port}", f"--username={server.username}"]
    environment = os.environ | {"PGPASSWORD": server.password or ""}
    subprocess.run([createdb, *login, name], env=environment, check=True)
    return server._replace(path=f"/{name}").geturl()


class Store:
    def __init__(self, database: str, scratch: Path) -> None:
        self.config = Path(tempfile.mkdtemp(dir=scratch), "teamhand.toml")
        self.settings = 'data_dir = "data"\n'
        if database == "postgres":
            self.settings += f'[store]\ndatabase_url = "{create_postgres_database()}"\n'

    def command(self, models: Models, *arguments: str) -> list[str]:
        tables = (
            f'[model.{table}]\nbase_url = "{url}"\nname = "{name}"\n'
            for table, (url, name) in models.items()
        )
        self.config.write_text(self.settings + "".join(tables))
        return [os.environ["TEAMHAND_BIN"], "knowledge", *arguments, "--config", str(self.config)]

    def run(self, *arguments: str) -> str:
        command = self.command({}, *arguments)
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        if done.returncode != 0:
            output = done.stderr[-2000:] + done.stdout[-2000:]
            sys.exit(f"error: `knowledge {arguments[0]}` failed:\n{output}")
        return done.stdout

    def add(self, folder: Path) -> float:
        """Adds the folder with no model, and gives the seconds that it took."""
        start = time.perf_counter()
        self.run("add", str(folder))
        return time.perf_counter() - start

    def chunks(self) -> int:
        return sum(document["chunks"] for document in json.loads(self.run("list", "--json")))

    def search(self, queries: Iterable[str], models: Models) -> list[Answer]:
        """Asks one process for each top ten in turn. The first answer waits for missing vectors."""
        command = self.command(models, "search", "--json", "--limit", "10", "-")
        log = self.config.with_name("search.log")
        answers, pipe = [], subprocess.PIPE
        with (
            log.open("w") as stderr,
            subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=stderr, encoding="utf-8"
            ) as child,
        ):
            assert child.stdin and child.stdout
            for query in queries:
                start = time.perf_counter()
                print(" ".join(query.split()), file=child.stdin, flush=True)
                line = child.stdout.readline()
                seconds = time.perf_counter() - start
                if not line:
                    sys.exit(f"error: `knowledge search` ended early:\n{log.read_text()[-2000:]}")
                answers.append(Answer([hit["source"] for hit in json.loads(line)], seconds))
        # A search that fell back to keywords still answers, and says so only here.
        lines = log.read_text().splitlines()
        complaints = [line for line in lines if line and not line.startswith("Embedding")]
        if child.returncode != 0 or (models and complaints):
            sys.exit("\n".join(["error: `knowledge search` failed or fell back:", *complaints[:5]]))
        return answers
