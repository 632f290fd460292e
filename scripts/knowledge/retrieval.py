"""Prints nDCG@10 for each way to search, and fails if one is under its floor."""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from knowledge_store import DATABASES, Models, Store

FLOORS = {("zh", "keyword"): 76, ("en", "keyword"): 70, ("en", "hybrid"): 75}


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def file_name(passage: dict[str, Any]) -> str:
    return quote(str(passage["id"]), safe="") + ".txt"


def discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(list(gains)[:10], 1))


def ndcg(ranking: Iterable[str], gains: dict[str, float]) -> float:
    """A label is the gain itself, as in CapRetrieval. A passage counts once, at its best chunk."""
    found = discounted(gains.get(name, 0) for name in dict.fromkeys(ranking))
    return found / discounted(sorted(gains.values(), reverse=True))


def measure(data: Path, ways: dict[str, Models], scratch: Path) -> Iterator[bool]:
    """Prints a line for each database and way, and yields whether it reached its floor."""
    passages = scratch / data.name
    passages.mkdir()
    for passage in read_lines(data / "candidates.jsonl"):
        (passages / file_name(passage)).write_text(passage["text"], encoding="utf-8")
    queries, labels = [], []
    for query in read_lines(data / "queries.jsonl"):
        gains = {file_name(label): label["score"] for label in query["positives"]}
        if any(gains.values()):
            queries.append(query["query"])
            labels.append(gains)
    for database in DATABASES:
        store = Store(database, scratch)
        store.add(passages)
        for way, models in ways.items():
            score = 100 * statistics.mean(
                ndcg((Path(source).name for source in answer.sources), gains)
                for answer, gains in zip(store.search(queries, models), labels, strict=True)
            )
            floor = FLOORS.get((data.name, way), 0)
            line = (
                f"{data.name}  {database:8}  {way:8}  nDCG@10 {score:.2f}, {len(queries)} queries"
            )
            print(line if score >= floor else f"{line}  FAIL: under {floor}", flush=True)
            yield score >= floor


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedding", nargs=2, metavar=("URL", "NAME"), required=True)
    parser.add_argument("--reranker", nargs=2, metavar=("URL", "NAME"))
    options = parser.parse_args()
    keyword: dict[str, Models] = {"keyword": {}}
    english = keyword | {"hybrid": {"embedding": options.embedding}}
    if options.reranker:
        english["reranked"] = {"embedding": options.embedding, "reranker": options.reranker}
    passed: list[bool] = []
    with tempfile.TemporaryDirectory(prefix="teamhand-retrieval.") as scratch:
        # The models know only English.
        for language, ways in {"zh": keyword, "en": english}.items():
            if (options.folder / language).is_dir():
                passed += measure(options.folder / language, ways, Path(scratch))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
