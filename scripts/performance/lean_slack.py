"""Slack's Web API and Socket Mode, with no rate limits and no memory, so that it stays cheap.

As on Slack, a mention comes as two events, and each post of the bot's comes back to it as one.
"""

import asyncio
import itertools
import time
from typing import Any

from aiohttp import web

BOT, TEAM = "U0BOT", "T0TEAM"


class LeanSlack:
    def __init__(self) -> None:
        self.socket: web.WebSocketResponse | None = None
        self.connected = asyncio.Event()
        self.waiting: dict[str, tuple[str, asyncio.Future[None]]] = {}
        self.counter = itertools.count(1)

    def timestamp(self) -> str:
        return f"{int(time.time())}.{next(self.counter) % 1_000_000:06}"

    async def handle_socket(self, http: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(http)
        await socket.send_json({"type": "hello", "connection_info": {"app_id": "A0APP"}})
        self.socket = socket
        self.connected.set()
        async for _acknowledgement in socket:
            pass
        return socket

    async def handle_call(self, http: web.Request) -> web.Response:
        method, reply = http.match_info["method"], dict[str, Any](ok=True)
        if method == "auth.test":
            reply |= {"user_id": BOT, "bot_id": "B0BOT", "team_id": TEAM}
        elif method == "apps.connections.open":
            reply["url"] = f"ws://{http.host}/socket"
        elif method == "users.info":
            user = http.query["user"]
            reply["user"] = {"id": user, "team_id": TEAM, "name": user, "profile": {}}
        elif method == "chat.postMessage":
            reply |= await self.post(await http.json())
        else:
            reply |= {"messages": [], "channels": [], "ts": self.timestamp()}
        return web.json_response(reply)

    async def post(self, message: dict[str, Any]) -> dict[str, Any]:
        channel, stamp = message["channel"], self.timestamp()
        await self.emit(message | {"type": "message", "user": BOT, "bot_id": "B0BOT", "ts": stamp})
        if channel in self.waiting and self.waiting[channel][0] in str(message):
            self.waiting.pop(channel)[1].set_result(None)
        return {"channel": channel, "ts": stamp}

    async def emit(self, event: dict[str, Any]) -> None:
        assert self.socket is not None
        number = next(self.counter)
        event["channel_type"] = "im" if event["channel"].startswith("D") else "channel"
        payload = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{number}"}
        envelope = {"type": "events_api", "envelope_id": str(number)}
        await self.socket.send_json(envelope | {"payload": payload | {"event": event}})

    async def say(self, person: int, text: str, awaited: str, in_channel: bool = False) -> None:
        """Returns when the bot has posted the awaited words there."""
        channel = f"{'C' if in_channel else 'D'}{person:08}"
        answered = asyncio.get_running_loop().create_future()
        self.waiting[channel] = (awaited, answered)
        event = {"user": f"U{person:08}", "team": TEAM, "channel": channel, "ts": self.timestamp()}
        event["text"] = f"<@{BOT}> {text}" if in_channel else text
        for kind in ["message", "app_mention"] if in_channel else ["message"]:
            await self.emit(event | {"type": kind})
        await answered
