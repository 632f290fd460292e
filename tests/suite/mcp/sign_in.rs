//! Tests OAuth sign-in to MCP servers: a tool acts as the person who asked, and as nobody else.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{call_tools_on_request, world_with};
use crate::rig::{
    World, assert_has,
    office::{Browser, CallFault, Office, ProtocolVersion, link_in},
    on_both_stores,
    slack::User,
    wait_or_panic,
};

const WHOAMI: &str = "call office__whoami";

async fn add_office(world: &World, version: ProtocolVersion) -> Office {
    let office = Office::with_sign_in(version).await;
    world.unconfigure("mcp");
    world.configure(&office.settings());
    call_tools_on_request(world);
    office
}

async fn next_link(person: &User) -> String {
    link_in(
        &person
            .dm()
            .next_message_where(|message| message.text().contains("/mcp/sign-in/"))
            .await
            .text(),
    )
}

async fn next_answer(person: &User) -> String {
    person.dm().next_message_where(|message| message.text().starts_with("Told")).await.text()
}

async fn links(person: &User, account: &str) {
    person.dms(WHOAMI).await;
    assert_eq!(Browser::signs_in(&next_link(person).await, account).await.0, 200);
    assert_has!(next_answer(person).await, &format!("whoami for {account}"));
}

on_both_stores! {
    async fn a_second_person_is_asked_to_link_and_the_first_token_is_not_used(world) {
        let office = add_office(world, ProtocolVersion::Modern).await;
        let _bot = world.serve().await;
        let [mei, omar] = ["U0MEI", "U0OMAR"].map(|id| world.slack.user(id));
        links(&mei, "mei").await;

        omar.dms(WHOAMI).await;
        let link = next_link(&omar).await;
        world.settled().await;
        assert_eq!(office.calls(), ["mei whoami"]);
        Browser::signs_in(&link, "omar").await;
        assert_has!(next_answer(&omar).await, "whoami for omar");
        mei.dms(WHOAMI).await;
        assert_has!(next_answer(&mei).await, "whoami for mei");
    }

    async fn a_link_goes_by_dm_only_and_works_once_in_one_browser(world) {
        let office = add_office(world, ProtocolVersion::Legacy).await;
        let (bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
        let thread = mei.mentions("C0GENERAL", WHOAMI).await;
        let (card, link) = (thread.next_message().await, next_link(&mei).await);
        assert_eq!(card.buttons(), ["Cancel"]);

        let (mut own, mut other) = (Browser::new(), Browser::new());
        assert_has!(other.opens(&link).await.1, "office", "slack:U0MEI");
        let callback = own.agrees(&link, "mei").await.unwrap();
        assert_eq!(other.agrees(&link, "omar").await, None);
        assert_eq!(other.opens(callback.as_str()).await.0, 410);
        assert_eq!(own.opens(callback.as_str()).await.0, 200);
        assert_eq!(own.opens(callback.as_str()).await.0, 410);

        let consent = thread.next_message().await;
        assert_has!(consent.text(), "your own account");
        assert_eq!(office.calls(), [""; 0]);
        mei.clicks(&consent, "Approve").await;
        assert_has!(thread.next_message().await.text(), "whoami for mei");

        let mut seen = world.database.texts("SELECT event FROM journal UNION ALL SELECT approval FROM approvals").await;
        seen.extend(thread.messages().iter().map(|message| message.raw().to_string()));
        seen.extend([bot.log(), world.model.last_request().body.clone()]);
        assert!(!seen.concat().contains(link.rsplit('/').next().unwrap()));
        assert!(!seen.concat().contains("token-of-the-office"));
    }

    async fn a_link_expires(world) {
        add_office(world, ProtocolVersion::Modern).await;
        let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
        mei.dms(WHOAMI).await;
        let link = next_link(&mei).await;

        world.database.texts("UPDATE mcp_sign_ins SET expires_at = expires_at - 900000 RETURNING link").await;
        assert_eq!(Browser::new().opens(&link).await.0, 410);
        assert_eq!(Browser::new().agrees(&link, "mei").await, None);
    }

    async fn another_replica_takes_the_callback_and_runs_that_meet_a_stale_token_refresh_it_once(world) {
        let office = add_office(world, ProtocolVersion::Modern).await;
        let (first, mei) = (world.serve().await, world.slack.user("U0MEI"));
        mei.dms(WHOAMI).await;
        let mut browser = Browser::new();
        let mut callback = browser.agrees(&next_link(&mei).await, "mei").await.unwrap();
        world.settled().await;
        first.kill().await;

        let (second, _third) = tokio::join!(world.serve(), world.serve());
        callback.set_port(second.logs("listening on http://127.0.0.1:").await.parse().ok()).unwrap();
        assert_eq!(browser.opens(callback.as_str()).await.0, 200);
        assert_has!(next_answer(&mei).await, "whoami for mei");

        let mut waiting = Vec::new();
        for channel in ["C0ONE", "C0TWO", "C0THREE", "C0FOUR"] {
            let thread = mei.mentions(channel, WHOAMI).await;
            waiting.push((thread.next_message().await, thread));
        }
        office.change(|state| state.access_tokens.clear());
        waiting.iter().for_each(|(card, _)| _ = mei.clicks(card, "Approve").without_waiting());
        for (_, thread) in &waiting {
            assert_has!(thread.next_message().await.text(), "whoami for mei");
        }
        assert_eq!(office.state().refreshes, 1);
    }
}

#[tokio::test]
async fn a_grant_that_was_revoked_is_asked_for_again() {
    let world = World::new().await;
    let office = add_office(&world, ProtocolVersion::Legacy).await;
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    links(&mei, "mei").await;

    office.change(|state| (state.access_tokens, state.refresh_tokens) = Default::default());
    links(&mei, "mei-again").await;
}

#[tokio::test]
async fn a_token_that_is_running_out_is_renewed_before_the_server_refuses_it() {
    let world = World::new().await;
    let office = add_office(&world, ProtocolVersion::Modern).await;
    world.configure("limits.messages_per_minute = 1000");
    office.change(|state| state.token_lifetime = Some(2));
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    links(&mei, "mei").await;
    world.settled().await;
    let before = office.change(|state| {
        state.token_lifetime = None;
        state.refreshes
    });
    let works = async || {
        mei.dms(WHOAMI).await;
        assert_has!(next_answer(&mei).await, "whoami for mei");
    };

    let using = async {
        while office.state().refreshes == before {
            works().await;
        }
    };
    wait_or_panic("a refresh", using).await;
    works().await;
    let state = office.state();
    assert_eq!((state.refreshes, state.stale_tokens), (before + 1, 0));
}

#[tokio::test]
async fn a_token_that_an_error_quotes_reaches_no_model_journal_or_log() {
    let world = World::new().await;
    let office = add_office(&world, ProtocolVersion::Modern).await;
    let (bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    links(&mei, "mei").await;

    // The first is the server's word on the call, and the second leaves its outcome open.
    for code in [-32602, -32603] {
        office.change(|state| state.next_fault = Some(CallFault::QuotesToken(code)));
        mei.dms(WHOAMI).await;
        assert_has!(next_answer(&mei).await, "no luck with Bearer [secret]");
    }
    // A new token takes a new connection, which then fails to open.
    office.change(|state| (state.access_tokens, state.is_broken) = (Vec::new(), true));
    mei.dms(WHOAMI).await;
    assert_has!(next_answer(&mei).await, "did not run", "no luck with Bearer [secret]");

    let mut seen = world.database.texts("SELECT event FROM journal").await;
    seen.extend([bot.log(), world.model.last_request().body.clone()]);
    assert!(!seen.concat().contains("token-of-the-office"));
}

#[tokio::test]
async fn a_server_with_headers_is_personal_if_it_has_a_setting_for_sign_in() {
    let world = World::new().await;
    let _office = add_office(&world, ProtocolVersion::Modern).await;
    world.configure(r#"mcp.office = { headers.x-tenant = "acme", client_id = "teamhand" }"#);
    let _bot = world.serve().await;
    links(&world.slack.user("U0MEI"), "mei").await;
}

#[tokio::test]
async fn a_call_that_needs_more_scope_asks_for_it_and_runs_once_on_its_one_approval() {
    let world = World::new().await;
    let office = add_office(&world, ProtocolVersion::Modern).await;
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    links(&mei, "mei").await;

    mei.clicks(&mei.dms("call office__note_write").await.next_message().await, "Approve").await;
    Browser::signs_in(&next_link(&mei).await, "mei").await;
    assert_has!(next_answer(&mei).await, "note_write for mei");
    assert_eq!(office.calls(), ["mei whoami", "mei note_write"]);
    assert_eq!(office.state().registrations, 1);
}

#[tokio::test]
async fn tokens_are_encrypted_and_another_key_means_linking_again() {
    let world = World::new().await;
    let _office = add_office(&world, ProtocolVersion::Modern).await;
    let (bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    links(&mei, "mei").await;
    world.settled().await;
    bot.kill().await;

    let data = world.command(&[]).as_std().get_current_dir().unwrap().join("data");
    assert_eq!(data.join("secret.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let files = std::fs::read_dir(data)
        .unwrap()
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains("whoami for mei") && !stored.contains("token-of-the-office"));

    world.configure(r#"secret_key = "quite another key""#);
    let bot = world.serve().await;
    links(&mei, "mei").await;
    assert_has!(bot.log(), "secret_key has changed");
}

#[tokio::test]
async fn looking_for_its_tools_leads_to_a_sign_in_which_can_be_refused() {
    let world = World::new().await;
    let office = add_office(&world, ProtocolVersion::Modern).await;
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    mei.dms(r#"call find_tools {"query":"rooms"}"#).await;
    assert_has!(next_answer(&mei).await, "sign_in");

    let card = mei
        .dms("call office__sign_in")
        .await
        .next_message_where(|it| !it.buttons().is_empty())
        .await;
    mei.clicks(&card, "Cancel").await;
    assert_has!(next_answer(&mei).await, "did not sign in");

    mei.dms("call office__sign_in").await;
    let mut browser = Browser::new();
    let mut callback = browser.agrees(&next_link(&mei).await, "mei").await.unwrap();
    let state = callback.query_pairs().find(|(key, _)| key == "state").unwrap().1.into_owned();
    callback
        .query_pairs_mut()
        .clear()
        .append_pair("state", &state)
        .append_pair("error", "<b>no</b>");
    assert_has!(browser.opens(callback.as_str()).await.1, "&lt;b&gt;no");
    assert_has!(next_answer(&mei).await, "did not sign in");

    office.change(|state| state.forges_issuer = true);
    mei.dms("call office__sign_in").await;
    assert_eq!(Browser::signs_in(&next_link(&mei).await, "mei").await.0, 400);
    assert_has!(next_answer(&mei).await, "did not sign in");
    assert!(office.state().access_tokens.is_empty());
}

#[tokio::test]
async fn discovery_goes_to_another_private_host_only_if_that_is_listed() {
    let elsewhere = tokio::net::TcpListener::bind("[::1]:0").await.unwrap();
    let office = Office::with_sign_in(ProtocolVersion::Modern).await;
    office
        .change(|state| state.issuer = Some(format!("http://{}", elsewhere.local_addr().unwrap())));
    let world = world_with(&office.settings()).await;

    let asked = world.run(&["ask", WHOAMI], "").await;
    assert_has!(asked.stderr, "[::1] is a private host", "sign_in_hosts");
    assert_has!(world.run(&["doctor"], "").await.stdout, "mcp.office: nobody can sign in");
    assert!(futures::FutureExt::now_or_never(elsewhere.accept()).is_none());

    world.configure(r#"mcp.office.sign_in_hosts = ["[::1]"]"#);
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    mei.dms(WHOAMI).await;
    wait_or_panic("discovery to arrive", elsewhere.accept()).await.unwrap();
}

#[tokio::test]
async fn chat_signs_in_with_a_registered_client_and_goes_on_by_itself() {
    let office = Office::with_sign_in(ProtocolVersion::Modern).await;
    let world = world_with(&office.settings()).await;
    world.configure(r#"mcp.office.client_id = "teamhand-at-acme""#);
    assert_has!(
        world.run(&["doctor"], "").await.stdout,
        "mcp.office: answers, and each person signs in"
    );
    let mut chat =
        world.command(&["chat"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(chat.stdout.take().unwrap()).lines();
    let mut line_with = async |text: &str| loop {
        let line = wait_or_panic(text, lines.next_line()).await.unwrap().unwrap();
        if line.contains(text) {
            break line;
        }
    };

    chat.stdin.as_mut().unwrap().write_all(format!("{WHOAMI}\n").as_bytes()).await.unwrap();
    Browser::signs_in(&link_in(&line_with("/mcp/sign-in/").await), "me").await;
    line_with("whoami for me").await;
    assert_eq!(office.state().registrations, 0);
}
