"""A bot on DingTalk's own SDK that answers a message with a reply and a card, and names its clicks.

usage: DINGTALK_OPENAPI_ENDPOINT=URL dingtalk_sdk_bot.py CLIENT_ID CLIENT_SECRET
"""

import asyncio
import json
import os
import sys

import dingtalk_stream as sdk  # type: ignore[import-untyped]

TEMPLATE = "1366a1eb-bc54-4859-ac88-517c56a9acb1.schema"
BUTTONS = {"msgButtons": [{"text": "Yes", "color": "blue", "id": "yes", "request": True}]}


def main() -> None:
    if not os.environ.get("DINGTALK_OPENAPI_ENDPOINT", "").startswith("http://127.0.0.1:"):
        sys.exit("Set DINGTALK_OPENAPI_ENDPOINT to the fake, or the SDK calls DingTalk itself.")
    # The SDK finds its own address by opening a socket to an outside one.
    sdk.DingTalkStreamClient.get_host_ip = lambda _: "127.0.0.1"
    client = sdk.DingTalkStreamClient(sdk.Credential(*sys.argv[1:]))
    messages, clicks = sdk.ChatbotHandler(), sdk.CallbackHandler()
    asked: dict[str, sdk.ChatbotMessage] = {}

    async def hear(frame: sdk.CallbackMessage) -> tuple[int, str]:
        message = sdk.ChatbotMessage.from_dict(frame.data)
        messages.reply_markdown(
            "Reply", f"{message.sender_nick} said:{message.text.content}", message
        )
        variables = {"markdown": "Go on?", "sys_full_json_obj": json.dumps(BUTTONS)}
        card = sdk.CardReplier(client, message).create_and_deliver_card(TEMPLATE, variables)
        asked[card] = message
        return sdk.AckMessage.STATUS_OK, "OK"

    async def count(frame: sdk.CallbackMessage) -> tuple[int, str]:
        click = sdk.CardCallbackMessage.from_dict(frame.data)
        choice = click.content["cardPrivateData"]["actionIds"][0]
        messages.reply_text(f"{click.user_id} chose {choice}", asked[click.card_instance_id])
        return sdk.AckMessage.STATUS_OK, "OK"

    messages.process, clicks.process = hear, count
    client.register_callback_handler(sdk.ChatbotMessage.TOPIC, messages)
    client.register_callback_handler(sdk.CallbackHandler.TOPIC_CARD_CALLBACK, clicks)
    asyncio.run(client.start())


if __name__ == "__main__":
    main()
