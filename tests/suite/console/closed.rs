//! Tests the web console's access control and escaping. It requests every route as people who
//! should get nothing from it, and with markup wherever text can go.

use serde_json::json;

use super::{Page, Tab, with_file};
use crate::{
    personal_skills::saves,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls, fails},
        on_both_stores,
        platforms::{await_text, next_card},
        shop::text,
    },
};

const PUBLIC: [&str; 8] = [
    "/",
    "/console",
    "/console/",
    "/console/style.css",
    "/console/chat.js",
    "/console/console.js",
    "/console/icon.svg",
    "/console/sign-in",
];

fn routes() -> Vec<String> {
    let route = regex::Regex::new(r#"\.route\(\s*"([^"]+)""#).unwrap();
    let routes = route.captures_iter(include_str!("../../../src/app/console/mod.rs"));
    let routes = Vec::from_iter(routes.map(|found| found[1].to_owned()));
    assert!(routes.len() > 20, "{routes:?}");
    routes
}

/// What Mei has, and the names by which it can be asked for.
struct Resources {
    runs: Vec<String>,
    files: Vec<String>,
    buttons: Vec<String>,
}

/// Leaves `words` in everything that can hold any, in her Slack DM and in the console's chat.
async fn create_resources(world: &World, mei: &Tab, words: &str) -> Resources {
    let (chat, said) = (&world.slack, |what: &str| format!("{what} {words}"));
    world.shop.answers("order_get", text(&said("result")));
    world.model.script([
        calls("memory", json!({"action": "add", "target": "user", "content": said("Mei likes")})),
        calls(
            "todo",
            json!({"todos": [{"id": "1", "content": said("step"), "status": "completed"}]}),
        ),
        calls("schedule", json!({"task": said("task"), "at": "in 30 days"})),
        calls("shop__order_get", json!({"id": 1})),
        calls("delegate_task", json!({"tasks": [{"goal": said("goal")}]})),
        answers(said("report")),
        answers(said("answer")),
    ]);
    mei.send(with_file(&said("request"), &format!("{words}.txt"), said("file"))).await;
    world.settled().await;
    world.model.script([
        saves("tally", &format!("{:?}", said("about")), &said("body")),
        answers("Saved."),
    ]);
    mei.say(world, "keep that").await;
    mei.press(&mei.get("approvals").await.button("Approve")).await;
    world.settled().await;
    world.model.script([fails(400, json!({"error": {"message": said("refusal")}}))]);
    mei.say(world, &said("again")).await;
    world.model.script([calls("shop__order_create", json!({"item": said("item")}))]);
    next_card(chat, &chat.dm("mei", &said("order")).await).await;
    world.settled().await;
    assert_eq!(world.model.steps_left(), 0);

    let mut buttons = Vec::new();
    for page in ["chat", "approvals", "memory", "skills", "schedules"] {
        buttons.extend(mei.get(page).await.all(r#"name="value" value="([^"]+)""#));
    }
    Resources {
        runs: world.database.texts("SELECT id FROM runs ORDER BY started_at").await,
        files: mei.get("chat").await.all(r#"href="file\?key=([^"]+)""#),
        buttons,
    }
}

/// Every route, with every query that could name one of the things.
async fn walk(tab: &Tab, resources: &Resources) -> Vec<(String, Page)> {
    let mut pages = Vec::new();
    for route in routes() {
        let queries = match route.strip_prefix("/console/").unwrap_or_default() {
            "run" => Vec::from_iter(resources.runs.iter().map(|id| format!("?id={id}"))),
            "file" => resources.files.iter().map(|key| format!("?key={key}")).collect(),
            "news" => vec![String::new(), "?page=approvals".into()],
            "form" => resources.buttons.iter().map(|value| format!("?value={value}")).collect(),
            "runs" => vec![String::new(), "?q=mei".into(), "?outcome=failed".into()],
            "audit" | "audit-export" => {
                vec![String::new(), "?person=slack:U0MEI&format=csv".into()]
            }
            _ => vec![String::new()],
        };
        for path in queries.iter().map(|query| format!("{route}{query}")) {
            pages.push((path.clone(), tab.get(&path).await));
        }
    }
    pages
}

fn holding<'p>(pages: &'p [(String, Page)], words: &str) -> Vec<&'p str> {
    let found = pages.iter().filter(|(_, page)| format!("{page:?}").contains(words));
    let mut names =
        Vec::from_iter(found.map(|(path, _)| path["/console/".len()..].split('?').next().unwrap()));
    names.dedup();
    names
}

fn set_up(world: &World) {
    world.expect_epochs(3);
    world.configure(
        r#"
        admins = ["slack:U0ADMIN"]
        policy = [{ tool = "schedule", action = "allow" }]
    "#,
    );
}

const OWN_PAGES: [&str; 10] =
    ["chat", "news", "form", "file", "runs", "run", "approvals", "memory", "skills", "schedules"];

on_both_stores! {
    async fn no_route_gives_anything_to_the_signed_out_or_her_words_to_anybody_else(world) {
        set_up(world);
        let bot = world.serve().await;
        let mei = Tab::of(world, &bot, "slack:U0MEI").await;
        let resources = create_resources(world, &mei, "PELICAN").await;
        let hers = walk(&mei, &resources).await;
        assert_eq!(holding(&hers, "PELICAN"), OWN_PAGES);

        let nobody = Tab::signed_out(&bot).await;
        for (path, page) in walk(&nobody, &resources).await {
            assert!(PUBLIC.contains(&path.as_str()) || [401, 405].contains(&page.status), "{path}: {page:?}");
            assert!(!page.body.contains("PELICAN") && !page.body.contains("U0MEI"), "{path}");
        }
        // Choosing a language needs no sign-in, and sets nothing else.
        let chosen = nobody.post("language", &[("locale", "en"), ("back", "chat")]).await;
        assert!(chosen.body.is_empty() && chosen.headers["set-cookie"].as_bytes().starts_with(b"teamhand_language="));
        for route in routes().into_iter().filter(|route| route != "/console/language") {
            let page = nobody.post(&route, &[("value", &resources.buttons[0]), ("locale", "en"), ("back", "chat")]).await;
            assert!([401, 405].contains(&page.status), "{route}: {page:?}");
        }
        for route in ["/healthz", "/readyz", "/metrics"] {
            let page = nobody.get(route).await;
            assert!(!page.body.contains("PELICAN") && !page.body.contains("U0MEI"), "{route}");
        }

        let (omar, admin) = (Tab::of(world, &bot, "slack:U0OMAR").await, Tab::of(world, &bot, "slack:U0ADMIN").await);
        for other in [&omar, &admin] {
            let sharing = resources.runs.iter().flat_map(|run| [format!("run:share:{run}"), format!("run:share:{run}:1")]);
            for value in resources.buttons.iter().cloned().chain(sharing) {
                assert!(!other.press(&value).await.body.contains("PELICAN"), "{value}");
                assert!(!other.get("approvals").await.body.contains("PELICAN"), "{value}");
            }
            world.settled().await;
            assert_eq!(holding(&walk(other, &resources).await, "PELICAN"), [""; 0]);
            // A match would give the words away.
            assert_has!(other.get("runs?q=PELICAN").await.body, "No run matches");
        }
        assert_eq!(holding(&walk(&omar, &resources).await, &resources.runs[0]), [""; 0]);
        assert_eq!([omar.get("overview").await.status, omar.get("audit-export").await.status], [403; 2]);
        // Their presses changed nothing.
        assert_eq!(holding(&walk(&mei, &resources).await, "PELICAN"), OWN_PAGES);
        assert_eq!(world.shop.tools_called(), ["order_get"]);

        let timeline = format!("run?id={}", resources.runs[0]);
        assert_has!(admin.get(&timeline).await.body, "shop__order_get", "Subagent", "stay hidden");
        mei.press(&mei.get(&timeline).await.button("Share with the admins")).await;
        assert_has!(admin.get(&timeline).await.body, "request PELICAN", "result PELICAN", "goal PELICAN");
        assert!(!admin.get("runs").await.body.contains("order PELICAN"));
        assert_eq!(omar.get(&timeline).await.status, 404);
        mei.press(&format!("run:unshare:{}", resources.runs[0])).await;
        assert_eq!(holding(&walk(&admin, &resources).await, "PELICAN"), [""; 0]);

        bot.kill().await;
        assert!(world.run(&["forget", "slack:U0MEI", "--yes"], "").await.succeeded);
        assert_eq!(world.database.tables_holding("PELICAN").await, [""; 0]);
    }
}

#[tokio::test]
async fn markup_is_text_on_every_page() {
    let world = World::new().await;
    set_up(&world);
    world.configure(r#"admins = ["slack:U0MEI"]"#);
    world.slack.rename("U0MEI", "<marquee name>");
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    let resources = create_resources(&world, &mei, "'><marquee x=1>").await;
    world.model.script([answers("[a](javascript:alert(1)) ![b](https://other.example/b.png)\n\n<script>\nalert(1)\n</script>")]);
    mei.say(&world, "more").await;

    let mut pages = walk(&mei, &resources).await;
    let echoed = mei.get("runs?q=%22%3E%3Cmarquee%3E").await;
    pages.push(("/console/runs".into(), echoed));
    for (path, page) in &pages {
        let is_saved = page
            .headers
            .get("content-disposition")
            .is_some_and(|it| it.as_bytes().starts_with(b"attachment"));
        for markup in ["<marquee", "<script>", "href=\"javascript", "src=\"https"] {
            assert!(is_saved || !page.body.contains(markup), "{markup} in {path}: {}", page.body);
        }
    }
    for shown in ["chat", "runs", "run", "approvals", "memory", "skills", "schedules", "audit"] {
        assert!(holding(&pages, "marquee x=1").contains(&shown), "{shown}");
    }
    assert!(holding(&pages, "marquee name").contains(&"runs"));
}

#[tokio::test]
async fn an_admin_reads_a_run_in_a_room_only_if_they_are_in_that_room() {
    let world = World::new().await;
    world.configure(r#"admins = ["slack:U0ADMIN", "slack:U0LEAD"]"#);
    world.slack.add_private_channel("C0BOARD", &["U0MEI", "U0LEAD"]);
    world.model.script([answers("Noted.")]);
    let bot = world.serve().await;
    await_text(
        &world.slack,
        &world.slack.mention("mei", "board", "the PELICAN merger").await,
        "Noted.",
    )
    .await;

    for (admin, may_read) in [("slack:U0ADMIN", false), ("slack:U0LEAD", true)] {
        let admin = Tab::of(&world, &bot, admin).await;
        let page = admin.get(&format!("run?id={}", admin.runs().await[0])).await;
        assert_eq!((page.status, page.body.contains("PELICAN")), (200, may_read));
    }
}
