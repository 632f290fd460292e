"""A bot on Slack's own SDK that answers mentions in their threads until its input closes.

usage: slack_sdk_bot.py API_URL BOT_TOKEN APP_TOKEN
"""

import sys

from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse


def answer(client: BaseSocketModeClient, request: SocketModeRequest) -> None:
    client.send_socket_mode_response(SocketModeResponse(envelope_id=request.envelope_id))
    event = request.payload["event"]
    if event["type"] != "app_mention":
        return
    web, channel, root = client.web_client, event["channel"], event["ts"]
    name = web.users_info(user=event["user"])["user"]["real_name"]
    said = web.conversations_replies(channel=channel, ts=root)["messages"][0]["text"]
    web.chat_postMessage(channel=channel, thread_ts=root, text=f"{name} said: {said}")


def main() -> None:
    api_url, bot_token, app_token = sys.argv[1:]
    web = WebClient(token=bot_token, base_url=f"{api_url}/")
    web.auth_test()
    client = SocketModeClient(app_token=app_token, web_client=web)
    client.socket_mode_request_listeners.append(answer)
    client.connect()
    sys.stdin.read()
    client.close()


if __name__ == "__main__":
    main()
