//! A minimal Slack client, for testing the fake Slack's wire protocol.

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use crate::rig::WAIT_TIMEOUT;
use crate::rig::slack::{APP_TOKEN, BOT_TOKEN, FakeSlack};

pub struct Client {
    pub slack: FakeSlack,
    http: reqwest::Client,
}

impl Client {
    pub async fn start() -> Self {
        let slack = FakeSlack::start().await;
        slack.add_channel("C0GENERAL");
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(WAIT_TIMEOUT);
        Self { slack, http: http.build().unwrap() }
    }

    /// Sends the arguments as a form, which every method takes.
    pub async fn request(
        &self,
        method: &str,
        token: &str,
        args: &Value,
    ) -> reqwest::Result<reqwest::Response> {
        let form: Vec<_> = (args.as_object().unwrap().iter())
            .map(|(name, value)| {
                (name, value.as_str().map_or_else(|| value.to_string(), String::from))
            })
            .collect();
        let url = format!("{}/{method}", self.slack.api_url());
        self.http.post(url).bearer_auth(token).form(&form).send().await
    }

    pub async fn call(&self, method: &str, args: &Value) -> Value {
        let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
        self.request(method, token, args).await.unwrap().json().await.unwrap()
    }

    /// Posts in `C0GENERAL`, unless the arguments name a channel.
    pub async fn post(&self, mut args: Value) -> Value {
        args.as_object_mut().unwrap().entry("channel").or_insert("C0GENERAL".into());
        self.call("chat.postMessage", &args).await
    }

    pub async fn connect(&self) -> Socket {
        let answer = self.call("apps.connections.open", &json!({})).await;
        let url = answer["url"].as_str().unwrap().to_owned();
        let (link, _) = connect_async(&url).await.unwrap();
        let mut socket = Socket { url, greeting: Value::Null, link };
        socket.greeting = socket.next().await;
        socket
    }
}

pub struct Socket {
    pub url: String,
    pub greeting: Value,
    link: WebSocketStream<MaybeTlsStream<TcpStream>>,
}

impl Socket {
    pub async fn next(&mut self) -> Value {
        let text = async {
            loop {
                if let Frame::Text(text) = self.link.next().await.unwrap().unwrap() {
                    return text;
                }
            }
        };
        serde_json::from_str(&timeout(WAIT_TIMEOUT, text).await.expect("no frame came")).unwrap()
    }

    pub async fn acknowledge(&mut self, envelope: &Value) {
        let frame = json!({"envelope_id": envelope["envelope_id"]});
        self.link.send(Frame::text(frame.to_string())).await.unwrap();
    }

    /// Acknowledges and gives the next envelope that is not a retry.
    pub async fn take(&mut self) -> Value {
        loop {
            let envelope = self.next().await;
            self.acknowledge(&envelope).await;
            if envelope["retry_attempt"].as_u64().unwrap_or(0) == 0 {
                return envelope;
            }
        }
    }
}

pub fn section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text}})
}

pub fn button(label: &str, action_id: &str, value: &str) -> Value {
    json!({
        "type": "button", "text": {"type": "plain_text", "text": label},
        "action_id": action_id, "value": value,
    })
}
