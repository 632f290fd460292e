//! Tests that secrets, personal data and internal markup are kept out of the chat, prompts, the
//! journal and logs.

use serde_json::json;

use crate::rig::{
    World, assert_has,
    bot::Bot,
    chat::{Chat, Upload},
    model::{ScriptedModel, answers, calls, streams},
    on_both_stores,
    shop::text,
    slack::BOT_TOKEN,
};
use crate::{documents::fixture, workspace::large_files::stored_path};

on_both_stores! {
    async fn reasoning_fences_and_tool_json_that_straddle_chunks_are_not_posted(world) {
        world.model.script([streams([
            "<thi", "nk>musing</th", "ink>The order ", "<memory-", "context>recalled</memory-context", ">has shipped.\n",
            "<tool_", "call>{\"name\": \"a\"}</tool_ca", "ll>\n{\"na", "me\": \"b\", \"argu", "ments\": {}}",
        ]), answers("Yes.")]);
        let _bot = world.serve().await;

        assert_eq!(world.slack.user("U0MEI").dms("status?").await.next_message().await.text(), "The order has shipped.\n\nYes.");
        assert_has!(world.model.last_request().last_text(), "wrote a tool call as text");
        let sent = format!("{:?}", world.slack.calls());
        assert!(["musing", "recalled", "tool_call", "arguments"].iter().all(|hidden| !sent.contains(hidden)));
    }
}

#[tokio::test]
async fn secrets_reach_no_prompt_journal_log_chat_or_other_server() {
    const SHOP_KEY: &str = "a shop key with spaces";
    let world = World::new().await;
    world.configure(r#"mcp.shop.env.LICENCE = "${SHOP_LICENCE}""#);
    let secrets =
        [SHOP_KEY, BOT_TOKEN, ScriptedModel::API_KEY, "ghp_0123456789abcdefghijklmnopqrstuvwxyz"];
    world.shop.answers("order_get", text(&secrets.join(", ")));
    world.model.script([
        calls("shop__order_get", json!({"id": 1})),
        streams(["It is a shop k", "ey with spaces."]),
    ]);
    let mut command = world.command(&["serve"]);
    command.env("SHOP_LICENCE", SHOP_KEY).env("OUR_OWN", "x").env("TEAMHAND_LOG", "trace");
    let bot = Bot::spawn(command).ready().await;

    let dm = world.slack.user("U0MEI").dms(&format!("use {}", secrets[3])).await;
    assert_eq!(dm.next_message().await.text(), "It is [secret].");
    let stored = world
        .database
        .texts("SELECT event FROM journal UNION ALL SELECT COALESCE(input, '') FROM inbox")
        .await;
    let everywhere = [world.model.last_request().body.clone(), stored.concat(), bot.log()].concat();
    assert!(secrets.iter().all(|secret| !everywhere.contains(secret)), "{everywhere}");

    let environment = world.shop.server_environment();
    assert_eq!((&environment["LICENCE"], environment.get("OUR_OWN")), (&json!(SHOP_KEY), None));
}

#[tokio::test]
async fn a_secret_in_what_a_summary_is_to_keep_reaches_no_prompt_or_journal() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Noted."));
    let facts: Vec<_> = (1..=12).map(|n| format!("fact {n}: {}", "detail ".repeat(150))).collect();
    world.chat(&facts).await;

    let order = format!("!compact the key {}", ScriptedModel::API_KEY);
    assert_has!(world.chat(&[order]).await, "Compacted this conversation");
    assert!(world.model.last_request().contains("the key [secret]"));
    let stored = world.database.texts("SELECT event FROM journal").await;
    assert!(!stored.concat().contains(ScriptedModel::API_KEY));
}

#[tokio::test]
async fn personal_data_is_masked_only_when_that_is_switched_on() {
    let world = World::new().await;
    world.shop.answers("order_get", text("paid with 4111 1111 1111 1111"));
    for switch in ["", "privacy.mask_personal_data = true"] {
        world.configure(switch);
        world.model.script([calls("shop__order_get", json!({"id": 1})), answers("Paid.")]);
        world.ask("find the order of mei@example.com").await;
    }

    let requests = world.model.requests();
    assert_has!(requests[1].body, "mei@example.com", "4111 1111");
    assert_has!(requests[3].body, "order of [email]", "paid with [card]");
}

on_both_stores! {
    async fn a_file_is_scrubbed_before_it_is_queued_or_sent(world) {
        const KEY: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";
        let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        type Encode<'e> = &'e dyn Fn(&str) -> Vec<u8>;
        let encodings: [Encode; 3] = [
            &|secret| format!("token = {secret}\r\n").into(),
            &|secret| utf16(&format!("\u{feff}密钥 {secret}")),
            &|secret| [b"cl\xe9 ", secret.as_bytes()].concat(),
        ];
        world.model.respond_with(|request| match stored_path(request.last_text()) {
            Some(path) => calls("send_file", json!({"path": path})),
            None => answers("Over."),
        });
        let _bot = world.serve().await;
        let sent_back = async |bytes| {
            let file = Upload { name: "notes".into(), media_type: "text/plain".into(), bytes };
            let (spot, mut files) = (world.slack.dm_with_file("mei", "send it back", file).await, Vec::new());
            loop {
                let post = world.slack.next_post(&spot).await;
                files.extend(post.files.into_iter().map(|(_, bytes)| bytes));
                if post.text == "Over." {
                    return files;
                }
            }
        };

        for (encode, secret) in encodings.into_iter().zip([KEY, BOT_TOKEN, KEY]) {
            assert_eq!(sent_back(encode(secret)).await, [encode("[secret]")]);
            assert_has!(world.model.last_request().last_text(), "in place of each key");
        }
        let binary = |text: &str| [b"\0\x01\xff ", text.as_bytes()].concat();
        assert_eq!(sent_back(binary("no key")).await, [binary("no key")]);
        assert!(sent_back(binary(KEY)).await.is_empty());
        assert_has!(world.model.last_request().last_text(), "was not sent");
    }
}

#[tokio::test]
async fn a_document_whose_text_holds_a_secret_is_not_sent() {
    let world = World::new().await;
    world.configure(r#"mcp.shop.env.SHOP_PASSWORD = "ERR_CONN_42""#);
    world.model.respond_with(|request| match stored_path(request.last_text()) {
        Some(path) => calls("send_file", json!({"path": path})),
        None => answers("Over."),
    });
    let _bot = world.serve().await;

    let file = Upload {
        name: "a.pdf".into(),
        media_type: "application/pdf".into(),
        bytes: fixture("policy.pdf"),
    };
    let spot = world.slack.dm_with_file("mei", "send it back", file).await;
    assert_eq!(world.slack.next_post(&spot).await.text, "Over.");
    assert_has!(world.model.last_request().last_text(), "was not sent");
}
