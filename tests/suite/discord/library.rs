//! Tests the fake Discord with Discord's OpenAPI file and discord.py, so that it does not rest on
//! our reading of the protocol alone.

use tokio::process::Command;

use crate::rig::{
    chat::Chat,
    discord::{FakeDiscord, TOKEN},
    required_variable,
};

#[tokio::test]
async fn discord_py_receives_a_mention_and_replies() {
    let discord = FakeDiscord::start().await;
    let general = discord.channel("general");
    let mut bot = Command::new(required_variable("TEAMHAND_TEST_PYTHON"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/discord_py_bot.py"))
        .args([&discord.api_url(), &discord.gateway_url(), TOKEN])
        .env_clear()
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let conversation = async {
        discord.connected().await;
        discord.mention("mei", "general", "你好").await;
        discord.next_post(&general).await
    };
    let reply = tokio::select! {
        reply = conversation => reply,
        status = bot.wait() => panic!("the bot ended with {status:?}\n{}", discord.transcript()),
    };

    assert_eq!(reply.text, "Mei said in general: Teamhand 你好");
    assert_eq!(discord.violations(), [""; 0]);
}

mod outside {
    use reqwest::Method;
    use serde_json::json;

    use super::*;
    use crate::rig::assert_has;

    #[tokio::test]
    #[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
    async fn a_request_that_breaks_the_specification_is_a_violation() {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let good = || Some(json!({"content": "hi"}));
        for (method, tail, body, complaint) in [
            (Method::POST, "messages", good(), None),
            (Method::GET, "messages?limit=5", None, None),
            (Method::POST, "messages", Some(json!({"content": "hi", "tts": 1})), Some("at /tts")),
            (Method::POST, "messages", None, Some("no body")),
            (Method::GET, "messages?limit=101", None, Some("limit: ")),
            (Method::GET, "messages?since=1", None, Some("no query parameter since")),
            (Method::GET, "messages/latest", None, Some("message_id: ")),
            (Method::PUT, "messages", good(), Some("no such method")),
            (Method::GET, "letters", None, Some("no such route")),
        ] {
            let discord = FakeDiscord::start().await;
            let (base, channel) = (discord.api_url(), discord.channel("general").channel);
            let mut request = client
                .request(method, format!("{base}/api/v10/channels/{channel}/{tail}"))
                .header("authorization", format!("Bot {TOKEN}"))
                .header("user-agent", "DiscordBot (test, 1)");
            if let Some(body) = body {
                request = request.json(&body);
            }
            request.send().await.unwrap();
            match complaint {
                Some(why) => assert_has!(discord.violations()[0], "not in the specification", why),
                None => assert_eq!(discord.violations(), [""; 0]),
            }
        }
    }
}
