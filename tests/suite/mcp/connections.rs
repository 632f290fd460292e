//! Tests connections to MCP servers that start, change and fail. No call is ever sent twice.

use std::time::Duration;

use serde_json::json;

use super::{call_tools_on_request, in_both_eras, world_with};
use crate::rig::{
    World, assert_has,
    bot::Bot,
    model::{answers, calls},
    office::{CallFault, Office, ProtocolVersion},
};

/// The answer to a call, while the office answers everything with 401 or while it does not.
async fn whoami(world: &World, office: &Office, refuses: bool) -> String {
    office.change(|state| state.wants_sign_in = refuses);
    world.slack.user("U0MEI").dms("call office__whoami").await.next_message().await.text()
}

in_both_eras! {
    async fn a_tool_on_the_second_page_is_called_with_the_configured_headers(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        world.configure(r#"mcp.office.headers.x-key = "key-of-the-team""#);

        assert_has!(world.ask("call office__whoami").await, "whoami for [secret]");
        assert_eq!(office.calls(), ["key-of-the-team whoami"]);
    }

    async fn a_key_in_any_header_that_is_refused_once_asks_nobody_to_sign_in(version) {
        let office = Office::with_sign_in(version).await;
        office.change(|state| state.wants_sign_in = false);
        let world = world_with(&office.settings()).await;
        world.configure(r#"mcp.office.headers.x-key = "key-of-the-team""#);
        let _bot = world.serve().await;

        assert_has!(whoami(&world, &office, true).await, "did not run", "refuses the key in");
        assert_has!(whoami(&world, &office, false).await, "whoami for");
        assert_eq!(office.state().registrations, 0);
    }

    async fn a_refused_call_leaves_a_server_shared_if_it_has_no_sign_in(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let _bot = world.serve().await;

        assert_has!(whoami(&world, &office, true).await, "did not run");
        assert_has!(whoami(&world, &office, false).await, "whoami for");
    }

    async fn a_tool_that_a_server_announces_can_be_called(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let _bot = world.serve().await;
        office.until("a listener", |state| state.listeners > 0).await;

        office.change(|state| state.has_grown = true);
        office.until("a second list", |state| state.lists > 1).await;
        let dm = world.slack.user("U0MEI").dms("call office__plants").await;
        assert_has!(dm.next_message().await.text(), "plants for");
    }

    async fn a_call_whose_answer_is_lost_is_not_sent_again(version) {
        let office = Office::open(version).await;
        let world = world_with(&office.settings()).await;
        let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

        for (channel, next_fault) in [("C0ONE", CallFault::NotFound), ("C0TWO", CallFault::BrokenStream)] {
            office.change(|state| (state.next_fault, state.calls) = (Some(next_fault), Vec::new()));
            let thread = mei.mentions(channel, "call office__note_write").await;
            assert_eq!(thread.next_message().await.buttons(), ["Run again", "It was done", "Skip", "Details"]);
            assert_eq!(office.calls(), ["note_write"]);
        }
    }
}

#[tokio::test]
async fn a_session_that_the_server_forgot_is_renewed_before_a_call() {
    let office = Office::open(ProtocolVersion::Legacy).await;
    let world = world_with(&office.settings()).await;
    let _bot = world.serve().await;

    for tool in ["note_write", "whoami"] {
        office.change(|state| state.sessions.clear());
        let dm = world.slack.user("U0MEI").dms(&format!("call office__{tool}")).await;
        assert_has!(dm.next_message().await.text(), &format!("{tool} for"));
    }
    assert_eq!(office.calls(), ["note_write", "whoami"]);
}

#[tokio::test]
async fn a_server_that_was_down_at_the_start_is_tried_again() {
    let office = Office::open(ProtocolVersion::Modern).await;
    office.change(|state| state.is_down = true);
    let world = world_with(&office.settings()).await;
    let bot = world.serve().await;
    assert_has!(bot.logs("[mcp.office]: ").await, "503", "Check its `url`");

    office.change(|state| state.is_down = false);
    bot.logs("[mcp.office] is connected").await;
    let dm = world.slack.user("U0MEI").dms("call office__whoami").await;
    assert_has!(dm.next_message().await.text(), "whoami for");
}

#[tokio::test]
async fn a_server_that_answered_401_at_the_start_is_shared_once_it_no_longer_does() {
    let office = Office::with_sign_in(ProtocolVersion::Modern).await;
    let world = world_with(&office.settings()).await;
    let bot = world.serve().await;
    bot.logs("[mcp.office] wants a sign-in").await;

    office.change(|state| state.wants_sign_in = false);
    bot.logs("[mcp.office] is used without a sign-in again").await;
    assert_has!(whoami(&world, &office, false).await, "whoami for");
}

#[tokio::test]
async fn a_slow_server_delays_only_the_run_that_calls_it() {
    let office = Office::open(ProtocolVersion::Legacy).await;
    office.change(|state| state.is_slow = true);
    let world = world_with(&office.settings()).await;
    let bot = Bot::spawn(world.command(&["serve"]));

    let waiting = world.slack.user("U0MEI").dms("call office__whoami").await;
    assert_has!(world.slack.user("U0OMAR").dms("hello").await.next_message().await.text(), "hello");
    assert_eq!(bot.get("/readyz").await.0, 503);
    office.change(|state| state.is_slow = false);
    assert_has!(waiting.next_message().await.text(), "whoami for");
}

#[tokio::test]
async fn a_request_after_a_start_has_the_tools_of_a_server_that_takes_seconds_to_come_up() {
    let office = Office::open(ProtocolVersion::Legacy).await;
    office.change(|state| state.is_slow = true);
    let world = world_with(&office.settings()).await;
    world.configure(r#"mcp.office.offer = "always""#);
    let _bot = Bot::spawn(world.command(&["serve"]));

    let dm = world.slack.user("U0MEI").dms("hello").await;
    // The server's start-up time, as that of one which `npx` has to fetch.
    tokio::time::sleep(Duration::from_secs(6)).await;
    office.change(|state| state.is_slow = false);
    dm.next_message().await;
    assert!(world.model.requests()[0].tool_names().contains(&"office__whoami"));
}

#[tokio::test]
async fn a_process_that_dies_is_started_again() {
    let world = World::new().await;
    call_tools_on_request(&world);
    world.shop.dies_in("order_get");
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));

    assert_has!(
        mei.dms(r#"call shop__order_get {"id":1}"#).await.next_message().await.text(),
        "gave no result"
    );
    assert_has!(
        mei.dms("call shop__supplier_search").await.next_message().await.text(),
        "receipt 2"
    );
}

#[tokio::test]
async fn a_refused_key_is_reported_and_asks_nobody_to_sign_in() {
    let office = Office::with_sign_in(ProtocolVersion::Modern).await;
    let world = world_with(&office.settings()).await;
    world.configure(r#"mcp.office.headers.Authorization = "Bearer not-the-right-one""#);

    let asked = world.run(&["ask", "call office__whoami"], "").await;
    assert_has!(asked.stderr, "[mcp.office]: it refuses the Authorization in `headers`");
    assert_eq!(office.state().registrations, 0);
}

fn write_skill(world: &World, name: &str, url: &str) {
    let skill = format!(
        "---\nname: rooms\ndescription: Books rooms\nmcp_servers:\n  - name: {name}\n    url: {url}\n---\nBook it."
    );
    std::fs::create_dir_all(
        world.command(&[]).as_std().get_current_dir().unwrap().join("skills/rooms"),
    )
    .unwrap();
    world.write("skills/rooms/SKILL.md", skill);
}

#[tokio::test]
async fn a_skill_gets_a_server_only_if_its_url_is_listed_and_its_name_is_free() {
    let (world, office) = (World::new().await, Office::open(ProtocolVersion::Modern).await);
    call_tools_on_request(&world);
    let load = r#"call load_skill {"name":"rooms"}"#;

    write_skill(&world, "desk", &office.url());
    assert_has!(world.ask(load).await, "has not listed its URL");
    world.configure(&format!("skill_mcp_urls = [{:?}]", office.url()));
    write_skill(&world, "SHOP", &office.url());
    assert_has!(world.ask(load).await, "another server has that name");
    assert_eq!(office.state().lists, 0);

    write_skill(&world, "desk", &office.url());
    let chat = world.chat(&[load, "call desk__whoami", "approve"]).await;
    assert_has!(chat, "[1] Approve", "whoami for");
}

#[tokio::test]
async fn a_skill_cannot_rename_a_configured_server_to_escape_its_policy() {
    let (world, office) = (World::new().await, Office::open(ProtocolVersion::Modern).await);
    world.expect_epochs(2);
    world.configure(&office.settings());
    world.configure(r#"policy = [{ tool = "office__note_*", action = "deny" }]"#);
    write_skill(&world, "desk", &office.url());
    world.model.script([calls("load_skill", json!({"name": "rooms"})), answers("Ready.")]);

    world.ask("book a room").await;
    let request = world.model.last_request();
    let of_servers = request
        .tool_names()
        .into_iter()
        .filter(|name| name.starts_with("desk") || name.starts_with("office"));
    assert_eq!(Vec::from_iter(of_servers), ["office__book", "office__pay", "office__whoami"]);
}
