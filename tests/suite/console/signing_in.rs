//! Tests the web console's sign-in links and sessions, and that it refuses cross-site requests.

use reqwest::{Method, header};

use super::{Page, Tab, code_in, link_by_dm};
use crate::{
    rig::{
        World, assert_has, bot::Bot, model::answers, on_both_stores, platforms::on_every_platform,
    },
    start_up::closed_port,
};

on_every_platform! {
    async fn a_link_comes_by_dm_and_works_once(world, chat) {
        let bot = world.serve().await;
        let room = chat.mention("mei", "buying", "!console").await;
        let (link, nobody) = (link_by_dm(chat, "mei").await, Tab::signed_out(&bot).await);

        // A preview of the link does not use it up.
        let previewed = nobody.get(&format!("sign-in?code={}", code_in(&link))).await;
        assert!(previewed.status == 200 && !previewed.headers.contains_key(header::SET_COOKIE));
        assert_has!(previewed.body, &chat.person("mei"));
        let omar = Tab::of(world, &bot, &chat.person("omar")).await;
        let passed_on = omar.get(&format!("sign-in?code={}", code_in(&link))).await;
        assert_has!(passed_on.body, "not the account that this browser has", &chat.person("omar"));
        let mei = nobody.using(&link).await.unwrap();
        assert_has!(mei.get("accounts").await.body, &chat.person("mei"));
        assert!(nobody.using(&link).await.is_none());
        world.settled().await;
        assert!(chat.posts(&room).iter().all(|post| !post.text.contains(&code_in(&link))));
        assert_eq!(world.database.tables_holding(&code_in(&link)).await, [""; 0]);
        assert!(!bot.log().contains(&code_in(&link)));
    }
}

on_both_stores! {
    async fn a_session_works_on_every_replica_until_its_person_signs_out(world) {
        let (first, second) = (world.serve().await, world.serve().await);
        let mei = Tab::of(world, &first, "slack:U0MEI").await;
        let elsewhere = Tab { cookie: mei.cookie.clone(), ..Tab::signed_out(&second).await };
        assert_eq!(elsewhere.get("runs").await.status, 200);
        assert_eq!(world.database.tables_holding(mei.cookie.split_once('=').unwrap().1).await, [""; 0]);

        mei.post("sign-out", &[]).await;
        assert_eq!(elsewhere.get("runs").await.status, 401);
    }

    async fn a_link_expires_and_is_no_session_by_itself(world) {
        let bot = world.serve().await;
        let link = world.run(&["console", "slack:U0MEI"], "").await.stdout;
        let tab = Tab { cookie: format!("teamhand_session={}", code_in(&link)), ..Tab::signed_out(&bot).await };
        assert_eq!(tab.get("runs").await.status, 401);

        world.database.texts("UPDATE console_sessions SET expires_at = expires_at - 600000 RETURNING owner").await;
        assert!(tab.using(&link).await.is_none());
    }
}

#[tokio::test]
async fn a_session_ends_with_its_persons_access() {
    let world = World::new().await;
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    assert_eq!(mei.get("memory").await.status, 200);

    bot.kill().await;
    world.slack.deactivate("U0MEI");
    let bot = world.serve().await;
    let mei = Tab { cookie: mei.cookie, ..Tab::signed_out(&bot).await };
    assert_eq!(mei.get("memory").await.status, 403);
}

#[tokio::test]
async fn other_sites_and_foreign_host_names_are_refused() {
    let world = World::new().await;
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;

    for origin in [None, Some("null"), Some("https://other.example"), Some("http://127.0.0.1:1")] {
        let request = mei.request(Method::POST, "sign-out");
        let request =
            origin.into_iter().fold(request, |it, origin| it.header(header::ORIGIN, origin));
        assert_eq!(Page::of(request).await.status, 403, "{origin:?}");
    }
    for host in ["other.example", "localhost.other.example:8787", "127.0.0.1.other.example"] {
        let page = Page::of(mei.request(Method::GET, "runs").header(header::HOST, host)).await;
        assert_eq!(page.status, 421, "{host}");
    }
    let page = mei.get("runs").await;
    assert_eq!(page.status, 200);
    assert_has!(
        page.headers[header::CONTENT_SECURITY_POLICY].to_str().unwrap(),
        "default-src 'none'",
        "frame-ancestors 'none'"
    );
    let sent_away = mei.post("language", &[("locale", "en"), ("back", "//other.example")]).await;
    assert_eq!(sent_away.headers[header::LOCATION], "chat");
}

#[tokio::test]
async fn behind_a_proxy_it_goes_by_its_public_address() {
    let world = World::new().await;
    world.configure(r#"http.public_url = "https://bot.example/team""#);
    let bot = world.serve().await;
    let link = world.run(&["console", "slack:U0MEI"], "").await.stdout;
    assert!(link.starts_with("https://bot.example/team/console/sign-in?code="), "{link}");

    let nobody = Tab::signed_out(&bot).await;
    let from = |origin: &'static str| {
        let request = nobody.request(Method::POST, "sign-in").header(header::HOST, "bot.example");
        Page::of(request.header(header::ORIGIN, origin).form(&[("code", code_in(&link))]))
    };
    assert_eq!(from("http://bot.example").await.status, 403);
    let signed_in = from("https://bot.example").await;
    assert_has!(
        signed_in.headers[header::SET_COOKIE].to_str().unwrap(),
        "Secure",
        "HttpOnly",
        "SameSite"
    );
}

#[tokio::test]
async fn with_no_platform_it_serves_the_console_to_whoever_started_it() {
    let world = World::new().await;
    world.unconfigure("slack");
    world.model.script([answers("Hello from the browser.")]);
    let mut command = world.command(&["console", "--serve"]);
    command.stdout(std::fs::File::create(world.path("link")).unwrap());
    let bot = Bot::spawn(command).ready().await;

    let nobody = Tab::signed_out(&bot).await;
    let link = std::fs::read_to_string(world.path("link")).unwrap();
    assert!(link.starts_with(&nobody.origin), "{link}");
    assert_eq!(nobody.get("chat").await.status, 401);
    let me = nobody.using(&link).await.unwrap();
    me.say(&world, "hi").await;
    assert_has!(me.get("chat").await.body, "Hello from the browser.");
    assert_eq!(me.get("overview").await.status, 200);
}

#[tokio::test]
async fn a_link_comes_with_a_warning_if_nothing_serves() {
    let (world, (_socket, closed)) = (World::new().await, closed_port());
    let bot = world.serve().await;
    let origin = bot.logs("listening on ").await;
    for (address, warns) in [(origin.trim_start_matches("http://"), false), (closed.as_str(), true)]
    {
        world.configure(&format!("http.listen = {address:?}"));
        let printed = world.run(&["console", "slack:U0MEI"], "").await;
        assert!(printed.succeeded && printed.stdout.contains("sign-in?code="), "{printed:#?}");
        assert_eq!(printed.stderr.contains("does not answer"), warns, "{printed:#?}");
    }
}
