"""One Teamhand process under load, on SQLite or on Postgres with Redis."""

import asyncio
import time
from collections.abc import Callable
from statistics import median, quantiles

from instant_model import order
from side_by_side import peak_memory
from subjects import Teamhand

New = Callable[[], Teamhand]
RATE, WARM_UP, SECONDS, PEOPLE = 100, 5, 30, 500
CROWD, APPROVALS, EVENTS_EACH = 10_000, 100_000, 10
SOAK_TURNS, SOAK_PEOPLE, SOAK_AT_ONCE = 100_000, 10_000, 50


async def latency(new: New) -> str:
    """Messages go out by the clock, whether or not the earlier ones were answered."""
    bot, sent, turns = new(), [], []
    await bot.start()
    await bot.turn(PEOPLE, "hi")
    start = time.perf_counter()
    for nth in range(RATE * (WARM_UP + SECONDS)):
        await asyncio.sleep(start + nth / RATE - time.perf_counter())
        sent.append(time.perf_counter())
        turns.append(asyncio.create_task(bot.turn(nth % PEOPLE, order("mark", nth))))
    await asyncio.gather(*turns)
    await bot.kill()
    added = [(bot.model.marks[nth] - at) * 1e3 for nth, at in enumerate(sent)]
    first, steady = added[: RATE * WARM_UP], added[RATE * WARM_UP :]
    return (
        f"event to model request at {RATE} a second: median {median(steady):.1f} ms, "
        f"99th percentile {quantiles(steady, n=100)[98]:.1f} ms; "
        f"in the {WARM_UP} s before those, {quantiles(first, n=100)[98]:.1f} ms"
    )


async def crowd(new: New) -> str:
    start, peak = time.perf_counter(), await peak_memory(new(), CROWD)
    seconds = time.perf_counter() - start
    return f"{CROWD:,} in flight: peak {peak:.0f} MiB, all answered in {seconds:.0f} s"


def fill(bot: Teamhand) -> None:
    """Copies the one conversation that waits for an approval, each time under another person."""
    numbers = "WITH RECURSIVE {0} (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM {0} WHERE n < {1})"
    copies = numbers.format("copies", APPROVALS)
    session, person = "1000000 + n", "'slack:UCOPY' || n"
    bot.sql(f"""{copies} INSERT INTO sessions
        (id, key, owner, room, route, place, lineage, last_seq, indexed_seq, created_at)
        SELECT {session}, key || n, {person}, room || n, route, place, lineage,
            {EVENTS_EACH}, {EVENTS_EACH}, created_at FROM sessions, copies""")
    bot.sql(f"""{copies} INSERT INTO approvals (id, owner, room, session_id, root_id, approval,
            takes_words, signature, due_at, expires_at, created_at)
        SELECT id || n, {person}, room || n, {session}, {session}, approval,
            takes_words, signature, due_at, expires_at, created_at FROM approvals, copies""")
    bot.sql("INSERT INTO concerns SELECT id, owner FROM approvals WHERE session_id > 1000000")
    bot.sql(f"""{numbers.format("places", EVENTS_EACH)} INSERT INTO journal
        SELECT copy.id, n, copy.owner, copy.room, journal.run_id, event, journal.created_at,
            kind, version
        FROM sessions AS copy, places, journal WHERE copy.id > 1000000 AND session_id = 1
            AND seq = 1 + n % (SELECT last_seq FROM sessions WHERE id = 1) ORDER BY 1, 2""")


async def full_store(new: New) -> str:
    """Two processes take turns, so that whatever else the machine does falls on both."""
    bots = [new(), new()]
    for bot in bots:
        await bot.start()
        await bot.slack.say(0, order("ask", 0), "Approve")
        await bot.settle()
        await bot.kill()
    fill(bots[1])
    for bot in bots:
        await bot.start()
    await asyncio.sleep(5)
    memory, times = [bot.mebibytes() for bot in bots], [list[float](), list[float]()]
    for nth in range(500):
        for bot, taken in zip(bots, times, strict=True):
            start = time.perf_counter()
            await bot.turn(1 + nth // 10, "hi")
            taken.append((time.perf_counter() - start) * 1e3)
    for bot in bots:
        await bot.kill()
    [approvals], [events] = (
        bots[1].sql(f"SELECT COUNT(*) FROM {it}") for it in ["approvals", "journal"]
    )
    return (
        f"an empty store, and one with {int(approvals):,} open approvals "
        f"and {int(events):,} events: "
        f"idle memory {memory[0]:.1f} and {memory[1]:.1f} MiB, "
        f"median turn {median(times[0]):.2f} and {median(times[1]):.2f} ms"
    )


async def idle(new: New) -> str:
    bot = new()
    await bot.start()
    await bot.turn(0, "hi")
    before = bot.cpu_ms()
    await asyncio.sleep(SECONDS)
    share = (bot.cpu_ms() - before) / SECONDS / 1e3
    await bot.kill()
    return f"idle: {share:.2%} of a core"


async def soak(new: New) -> str:
    bot, turns, samples = new(), iter(range(1, SOAK_TURNS + 1)), []

    async def keep_talking() -> None:
        for nth in turns:
            await bot.turn(nth % SOAK_PEOPLE, "hi")
            if nth % (SOAK_TURNS // 10) == 0:
                samples.append(f"{bot.mebibytes():.1f}")

    await bot.start()
    start = time.perf_counter()
    await asyncio.gather(*(keep_talking() for _ in range(SOAK_AT_ONCE)))
    rate = SOAK_TURNS / (time.perf_counter() - start)
    await bot.kill()
    return f"MiB after each tenth of {SOAK_TURNS:,} turns: {' '.join(samples)}; {rate:.0f} a second"


LOADS = {it.__name__: it for it in [latency, crowd, full_store, idle, soak]}
