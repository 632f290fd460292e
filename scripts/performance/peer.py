"""Runs one peer with its default tools. usage: peer.py deepagents|nanobot MODEL_URL

Each line of input is a conversation's name and a message. The name is printed with the answer.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

Turn = Callable[[str, str], Awaitable[str]]


def deepagents(url: str) -> Turn:
    from deepagents import create_deep_agent  # type: ignore[import-not-found]
    from deepagents.backends import FilesystemBackend  # type: ignore[import-not-found]
    from langchain_openai import ChatOpenAI  # type: ignore[import-not-found]
    from langgraph.checkpoint.memory import InMemorySaver  # type: ignore[import-not-found]

    agent = create_deep_agent(
        model=ChatOpenAI(model="instant", base_url=url, api_key="none"),
        backend=FilesystemBackend(root_dir=Path.cwd() / "files", virtual_mode=True),
        checkpointer=InMemorySaver(),
    )

    async def turn(conversation: str, text: str) -> str:
        message = {"messages": [{"role": "user", "content": text}]}
        state = await agent.ainvoke(message, {"configurable": {"thread_id": conversation}})
        return str(state["messages"][-1].content)

    return turn


def nanobot(url: str) -> Turn:
    from loguru import logger  # type: ignore[import-not-found]
    from nanobot.nanobot import Nanobot  # type: ignore[import-not-found]

    logger.remove()
    defaults = {"model": "instant", "provider": "custom", "workspace": str(Path.cwd() / "files")}
    providers = {"custom": {"apiBase": url, "apiKey": "none"}}
    config = Path("config.json")
    config.write_text(json.dumps({"agents": {"defaults": defaults}, "providers": providers}))
    bot = Nanobot.from_config(config)

    async def turn(conversation: str, text: str) -> str:
        return str((await bot.run(text, session_key=f"sdk:{conversation}")).content)

    return turn


async def main(name: str, url: str) -> None:
    turn = {"deepagents": deepagents, "nanobot": nanobot}[name](url)

    async def answer(conversation: str, text: str) -> None:
        try:
            said = await turn(conversation, text)
        except Exception as error:
            said = repr(error)
        print(json.dumps([conversation, said]), flush=True)

    lines, tasks = asyncio.StreamReader(), []
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async for line in lines:
        tasks.append(asyncio.create_task(answer(*json.loads(line))))


asyncio.run(main(*sys.argv[1:]))
