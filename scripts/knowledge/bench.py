"""Times adding and searching generated Markdown, half English and half Chinese."""

import argparse
import hashlib
import json
import math
import statistics
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from random import Random

from knowledge_store import DATABASES, Models, Store

SECTIONS_PER_FILE = 10
QUERY_WORDS = {"short": (1, 3), "questions": (8, 20)}
WORDS = 50_000
ZIPF = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
DIMENSIONS = 384
# One for each byte, half of them negative, and scaled so that a vector is about 1 long.
COMPONENTS = [f"{(byte / 127.5 - 1) * math.sqrt(3 / DIMENSIONS):.8f}" for byte in range(256)]


def english_word(rank: int) -> str:
    """Commoner words are shorter. None is meant to be a stop word, so all of them cost a search."""
    rest, syllable = divmod(rank, 70)
    return (
        (english_word(rest - 1) if rest else "k")
        + "aeiou"[syllable % 5]
        + "bdfgklmnprstvz"[syllable // 5]
    )


class Writer:
    """Made-up words, drawn by Zipf's law. Even turns are in English and odd ones in Chinese."""

    def __init__(self) -> None:
        self.random = Random(1)
        characters = [chr(0x4E00 + number) for number in range(3500)]
        weights = list(accumulate(1 / (rank + 10) for rank in range(len(characters))))
        chinese = [
            "".join(self.random.choices(characters, cum_weights=weights, k=length))
            for length in self.random.choices([1, 2, 3], [2, 7, 1], k=WORDS)
        ]
        self.languages = [([english_word(rank) for rank in range(WORDS)], " "), (chinese, "")]

    def phrase(self, turn: int, fewest: int, most: int) -> str:
        words, space = self.languages[turn % 2]
        count = self.random.randint(fewest, most)
        return space.join(self.random.choices(words, cum_weights=ZIPF, k=count))

    def section(self, turn: int) -> str:
        # A Chinese word takes more tokens, and a section must fit in one chunk.
        stop, most = [(". ", 16), ("。", 13)][turn % 2]
        sentences = (self.phrase(turn, 10, 10) + stop for _ in range(self.random.randint(6, most)))
        return f"## {self.phrase(turn, 2, 4)}\n\n{''.join(sentences).rstrip()}\n"

    def write(self, folder: Path, sections: int) -> None:
        folder.mkdir()
        for turn, start in enumerate(range(0, sections, SECTIONS_PER_FILE)):
            count = min(SECTIONS_PER_FILE, sections - start)
            text = "\n".join(self.section(turn) for _ in range(count))
            (folder / f"{turn}.md").write_text(text, encoding="utf-8")


class Embedder(BaseHTTPRequestHandler):
    """Answers at once with each text's hash as its vector, so that only Teamhand is timed."""

    protocol_version = "HTTP/1.1"
    # Else the body waits 40 ms for the headers to be acknowledged.
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        items = []
        for index, text in enumerate(request["input"]):
            digest = hashlib.shake_128(text.encode()).digest(DIMENSIONS)
            vector = ",".join([COMPONENTS[byte] for byte in digest])
            items.append(f'{{"index":{index},"embedding":[{vector}]}}')
        body = f'{{"data":[{",".join(items)}]}}'.encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def time_adding(database: str, folders: list[tuple[int, Path]], scratch: Path) -> Store:
    """Adds each folder to an empty store, and gives the last."""
    times = []
    for size, folder in folders:
        store = Store(database, scratch)
        times.append(store.add(folder))
        if (chunks := store.chunks()) != size:
            sys.exit(f"error: {size:,} sections became {chunks:,} chunks, and should be one each")
        print(f"{database:8}  add      {size:,} chunks in {times[-1]:.1f} s", flush=True)
    print(f"{database:8}  add      ratio {times[-1] / times[0]:.1f}", flush=True)
    return store


def time_searching(
    label: str, store: Store, queries: list[tuple[str, str]], models: Models
) -> None:
    first, *answers = store.search([english_word(100), *(text for _, text in queries)], models)
    waited_for = "start and embedding" if models else "start"
    print(f"{label}  first answer in {first.seconds:.1f} s, with the {waited_for}")
    for kind in [*QUERY_WORDS, "all"]:
        chosen = [a for a, (of, _) in zip(answers, queries, strict=True) if kind in (of, "all")]
        times = sorted(1000 * answer.seconds for answer in chosen)
        print(
            f"{label}  {kind:9}  median {statistics.median(times):5.1f} ms"
            f"  p95 {times[math.ceil(0.95 * len(times)) - 1]:5.1f} ms"
            f"  {sum(bool(answer.sources) for answer in chosen)} of {len(chosen)} with hits",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-knowledge", description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument(
        "--chunks", nargs=2, type=int, default=[10_000, 100_000], metavar=("SMALL", "LARGE")
    )
    parser.add_argument("--searches", type=int, default=200, metavar="N")
    options = parser.parse_args()
    if min(options.chunks) < 1 or options.searches < 4:
        parser.error("ask for at least 1 chunk and 4 searches")
    writer = Writer()
    kinds = [list(QUERY_WORDS)[turn // 2 % 2] for turn in range(options.searches)]
    queries = [(kind, writer.phrase(turn, *QUERY_WORDS[kind])) for turn, kind in enumerate(kinds)]
    embedder = ThreadingHTTPServer(("127.0.0.1", 0), Embedder)
    threading.Thread(target=embedder.serve_forever, daemon=True).start()
    hybrid = {"embedding": (f"http://127.0.0.1:{embedder.server_port}/v1", "hash")}
    with tempfile.TemporaryDirectory(prefix="teamhand-bench.") as scratch:
        folders = [(size, Path(scratch, str(n))) for n, size in enumerate(options.chunks)]
        for size, folder in folders:
            writer.write(folder, size)
        for database in [options.database] if options.database else DATABASES:
            store = time_adding(database, folders, Path(scratch))
            time_searching(f"{database:8}  keyword", store, queries, {})
            time_searching(f"{database:8}  hybrid ", store, queries, hybrid)


if __name__ == "__main__":
    main()
