"""A bot on discord.py that replies to mentions until it is killed.

usage: discord_py_bot.py API_URL GATEWAY_URL TOKEN
"""

import sys

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route


class Echo(discord.Client):
    async def on_message(self, message: discord.Message) -> None:
        if message.author.bot or self.user not in message.mentions:
            return
        # Not `message.reply`, which writes ids as numbers, against Discord's specification.
        await message.channel.send(
            f"{message.author.display_name} said in {message.channel}: {message.content}"
        )


def main() -> None:
    api_url, gateway_url, token = sys.argv[1:]
    Route.BASE = f"{api_url}/api/v10"
    DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway_url)
    intents = discord.Intents.default()
    intents.message_content = True
    Echo(intents=intents).run(token)


if __name__ == "__main__":
    main()
