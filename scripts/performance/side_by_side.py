"""Teamhand beside its peers. It runs in a network namespace that has only loopback."""

import asyncio
import resource
from collections.abc import Awaitable, Iterable
from pathlib import Path
from statistics import median

from instant_model import order
from subjects import FILES, Peer, Subject, Teamhand

ROUNDS, STARTS, CONVERSATIONS, TURNS = 3, 3, 30, 10
ROWS = {
    "step": "CPU for one model step with a file read, ms",
    "turn": "CPU for one warm turn, ms",
    "start": "CPU from start to the first request, ms",
    "memory": "Resident memory after one turn, MiB",
    "request": 'Request for "hi", bytes',
    "crowd": "Peak memory, 100 conversations at once, MiB",
}


def cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e3


async def cpu_to_start(subject: Subject, conversation: int) -> float:
    """It is killed at its first request, so that the programs that it ran are counted too."""
    before, asked = cpu_of_ended_children(), asyncio.Event()
    await subject.start()

    def end() -> None:
        subject.process.kill()
        asked.set()

    subject.model.on_request = end
    turn = asyncio.create_task(subject.turn(conversation, "hi"))
    await asyncio.wait([turn, asyncio.create_task(asked.wait())], return_when="FIRST_COMPLETED")
    if not asked.is_set():
        turn.result()
    await subject.process.wait()
    turn.cancel()
    subject.model.on_request = lambda: None
    if isinstance(subject, Teamhand):
        # Or else the next start would first finish this run.
        subject.sql("UPDATE sessions SET due_at = NULL, worker = NULL")
    return cpu_of_ended_children() - before


async def cpu_for_each(subject: Subject, turns: Iterable[Awaitable[None]]) -> float:
    before, count = subject.cpu_ms(), 0
    for turn in turns:
        await turn
        count += 1
    await subject.settle()
    return (subject.cpu_ms() - before) / count


async def peak_memory(subject: Subject, crowd: int) -> float:
    await subject.start()
    await subject.turn(9_999, "hi")
    subject.model.hold_until(crowd, subject.spacing)

    async def join(nth: int) -> None:
        await asyncio.sleep(nth * subject.spacing)
        await subject.turn(10_000 + nth, "hi")

    await asyncio.gather(*map(join, range(crowd)))
    peak = subject.mebibytes("VmHWM")
    await subject.kill()
    return peak


async def measure(subject: Subject) -> dict[str, float]:
    # The first start compiles Python and creates the store.
    starts = [await cpu_to_start(subject, 1_000 + nth) for nth in range(STARTS + 1)]
    await subject.start()
    await subject.turn(2_000, "hi")
    figures = {"memory": subject.mebibytes(), "request": subject.model.last_size}

    await subject.put_files()
    await cpu_for_each(subject, [subject.turn_near_files(order("read", FILES))])
    talk = (subject.turn(1 + nth // TURNS, "hi") for nth in range(CONVERSATIONS * TURNS))
    figures["turn"] = await cpu_for_each(subject, talk)
    spent = []
    for files in [0, FILES]:
        turns = (subject.turn_near_files(order("read", files)) for _ in range(CONVERSATIONS))
        spent.append(await cpu_for_each(subject, turns))
    figures["step"] = (spent[1] - spent[0]) / FILES
    await subject.kill()
    return figures | {"start": median(starts[1:]), "crowd": await peak_memory(subject, 100)}


async def compare(folder: Path, with_peers: bool) -> None:
    """They take turns, and the median counts, since a machine's speed drifts."""
    peers, rounds = ["deepagents", "nanobot"] * with_peers, []
    for _ in range(ROUNDS):
        subjects = [Teamhand(folder), *(Peer(folder, name) for name in peers)]
        rounds.append([await measure(subject) for subject in subjects])
    columns = [
        {key: median(figures[key] for figures in of_one) for key in ROWS}
        for of_one in zip(*rounds, strict=True)
    ]
    names = ["Teamhand", *peers] + ["Best peer ÷ Teamhand"] * with_peers
    print(f"| | {' | '.join(names)} |\n|---{'|---:' * len(names)}|")
    for key, title in ROWS.items():
        ours, *theirs = (column[key] for column in columns)
        cells = [f"{it:,.{2 if it < 10 else 1 if it < 100 else 0}f}" for it in [ours, *theirs]]
        cells += [f"{min(theirs) / ours:.1f}"] if theirs else []
        print(f"| {title} | {' | '.join(cells)} |")
    peak = await peak_memory(Teamhand(folder), 1_000)
    print(f"\nTeamhand's peak with 1,000 at once: {peak:.0f} MiB")
