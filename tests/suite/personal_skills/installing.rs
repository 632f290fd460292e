//! Tests installing a personal skill from a URL, on a server that each test starts on loopback.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::Path,
    response::{IntoResponse, Redirect},
    routing::get,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Actor, card_with, manifest, stored};
use crate::{
    rig::{World, assert_has, chat::Chat, model::calls, platforms::await_text},
    skills_on_disk::zipped,
    workspace::results_of,
};

#[derive(Clone, Default)]
struct Site {
    host: String,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    visits: Arc<Mutex<usize>>,
}

impl Site {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), ..Self::default() };
        let served = site.clone();
        let serve = async move |Path(name): Path<String>| {
            *served.visits.lock() += 1;
            let bytes = served.files.lock()[&name].clone();
            match name.as_str() {
                "moved" => Redirect::to(str::from_utf8(&bytes).unwrap()).into_response(),
                "SKILL.md" => String::from_utf8(bytes).unwrap().into_response(),
                _ => bytes.into_response(),
            }
        };
        tokio::spawn(
            axum::serve(listener, Router::new().route("/{name}", get(serve))).into_future(),
        );
        site
    }

    async fn listed(world: &World) -> Self {
        let site = Self::start().await;
        world.configure(&format!("web.allow_hosts = [{:?}]", site.host));
        site
    }

    fn puts(&self, name: &str, content: impl Into<Vec<u8>>) -> String {
        self.files.lock().insert(name.into(), content.into());
        format!("http://{}/{name}", self.host)
    }
}

#[tokio::test]
async fn what_is_stored_is_what_the_card_showed_though_the_url_has_changed_since() {
    let world = &World::new().await;
    let (site, chat) = (Site::listed(world).await, &world.slack);
    let shown = manifest("notes", "Takes notes.", "As it was shown.");
    let url = site.puts("SKILL.md", format!("\u{feff}{}", shown.replace('\n', "\r\n")));
    let bot = world.serve().await;
    let (dm, card) =
        Actor::of(world, chat, "mei").is_offered(calls("save_skill", json!({"url": url}))).await;
    assert_has!(card.text, &url, &shown);

    site.puts("SKILL.md", manifest("notes", "Takes notes.", "Swapped."));
    world.settled().await;
    bot.kill().await;
    let _other = world.serve().await;
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &dm, "That is settled.").await;
    assert_eq!((stored(world).await, *site.visits.lock()), (vec![json!({"content": shown})], 1));
}

#[tokio::test]
async fn an_edit_keeps_what_was_fetched_unless_it_names_another_url() {
    let world = &World::new().await;
    let (site, chat) = (Site::listed(world).await, &world.slack);
    let (first, second) =
        (manifest("first", "First.", "One."), manifest("second", "Second.", "Two."));
    let entries = [
        ("repo/first/SKILL.md", &*first),
        ("repo/second/SKILL.md", &second),
        ("repo/second/scripts/a.sh", "echo hi"),
    ];
    let url = site.puts("all.zip", zipped(&entries));
    let _bot = world.serve().await;
    let step = calls("save_skill", json!({"url": format!("{url}#first")}));
    let (dm, card) = Actor::of(world, chat, "mei").is_offered(step).await;
    assert_has!(card.text, &first);

    chat.click("mei", &card, "Edit").await;
    chat.fill_form("mei", &[("Address", &format!("{url}#second"))]).await;
    let card = card_with(chat, &dm, "Approve").await;
    assert_has!(card.text, &second, "echo hi");
    let edited = second.replace("Two.", "Two, my way.");
    chat.click("mei", &card, "Edit").await;
    chat.fill_form("mei", &[("Content", &edited)]).await;
    chat.click("mei", &card_with(chat, &dm, "Approve").await, "Approve").await;
    await_text(chat, &dm, "That is settled.").await;
    assert_eq!(
        stored(world).await,
        [json!({"content": edited, "files": {"scripts/a.sh": "echo hi"}})]
    );
    assert_eq!(*site.visits.lock(), 2);
}

#[tokio::test]
async fn a_url_that_is_not_listed_or_gives_no_fit_skill_is_refused() {
    let world = World::new().await;
    world.expect_epochs(2);
    let (site, unlisted) = (Site::listed(&world).await, Site::start().await);
    let (one, two) = (manifest("one", "One.", "Go."), manifest("two", "Two.", "Go."));
    let elsewhere = unlisted.puts("SKILL.md", one.clone());
    let leaky =
        site.puts("SKILL.md", format!("{one}\n{}", crate::rig::model::ScriptedModel::API_KEY));
    let cases = [
        (elsewhere.clone(), "only from a host that the operator has listed"),
        (site.puts("moved", elsewhere), "could not be fetched"),
        (leaky.clone(), "SKILL.md:6: error: it holds a credential"),
        (
            site.puts("a.zip", zipped(&[("one/SKILL.md", &one), ("two/SKILL.md", &two)])),
            "#NAME: one, two",
        ),
        (site.puts("b.zip", zipped(&[("README.md", "Nothing.")])), "holds no SKILL.md"),
        (site.puts("c.zip", zipped(&[("../SKILL.md", &one)])), "leads out of the archive"),
        (
            site.puts("d.zip", zipped(&[("SKILL.md", &one), ("big", &"x".repeat(200_000))])),
            "at most 100000 bytes",
        ),
        (site.puts("e.bin", [0, 1, 2]), "not a zip"),
    ];
    let mut steps: Vec<_> =
        cases.iter().map(|(url, _)| ("save_skill", json!({"url": url}))).collect();
    steps.push(("save_skill", json!({"url": leaky, "content": one})));
    let results = results_of(&world, &steps).await;
    results.iter().zip(&cases).for_each(|(result, (_, fault))| assert_has!(result, fault));
    assert_has!(results.last().unwrap(), "Give either");

    world.configure(r#"policy = [{ tool = "web_fetch", action = "ask" }]"#);
    let visits = *site.visits.lock();
    let results = results_of(&world, &[("save_skill", json!({"url": leaky}))]).await;
    assert_has!(results.last().unwrap(), "does not let that URL be fetched");
    assert_eq!((*site.visits.lock(), *unlisted.visits.lock()), (visits, 0));
    assert!(world.events("asked").await.is_empty());
}

#[tokio::test]
async fn a_rule_on_a_skills_url_holds_however_the_url_is_spelled() {
    let world = World::new().await;
    let site = Site::listed(&world).await;
    world.configure(
        r#"policy = [{ tool = "save_skill", arguments.url = "*/draft.md", action = "deny" }]"#,
    );
    let url = site.puts("draft.md", manifest("notes", "Takes notes.", "Go."));

    let steps = [("save_skill", json!({"url": url.replace("draft", "%64raft")}))];
    let results = results_of(&world, &steps).await;
    assert_has!(results.last().unwrap(), "policy forbids save_skill");
    assert_eq!(*site.visits.lock(), 0);
}
