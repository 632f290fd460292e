//! Tests upgrades: stores that earlier releases wrote open on this build, and everything in them
//! still works. The stores are in `tests/stores`.

mod fixture;
mod journal;
mod outbox;
mod releases;
mod scene;

use serde_json::json;

use self::{
    fixture::{Source, Upgraded},
    scene::{SKILL_BODY, SUMMARY, office},
};
use crate::rig::{
    World, assert_has,
    chat::{Chat, Post, Spot},
    model::{ModelRequest, Role, Step, answers, calls},
    platforms::{await_text, next_where},
};

/// Declares a test that runs on each stored database, and on the backup imported into each.
macro_rules! from_every_source {
    ($(async fn $name:ident($old:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use crate::rig::Engine;

            async fn converse(source: Source, engine: Engine) {
                let $old = &Upgraded::load("format-1", source, engine).await;
                $old.world.model.respond_with(assistant);
                $body
            }

            #[tokio::test]
            async fn sqlite() {
                converse(Source::Database, Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                converse(Source::Database, Engine::Postgres).await;
            }

            #[tokio::test]
            async fn backup_into_sqlite() {
                converse(Source::Backup, Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn backup_into_postgres() {
                converse(Source::Backup, Engine::Postgres).await;
            }
        }
    )*};
}

/// Makes the call that a message's last line spells out, as in `call todo {}`. Otherwise it repeats
/// all that is new to it, so that an answer shows what reached the model.
fn assistant(request: &ModelRequest) -> Step {
    let last_line = request.last_text().lines().last().unwrap_or_default();
    if let Some((tool, arguments)) =
        last_line.strip_prefix("call ").and_then(|call| call.split_once(' '))
    {
        return calls(tool, arguments.parse().unwrap());
    }
    let news = request.messages.rsplit(|message| message.role == Role::Assistant).next().unwrap();
    let news = Vec::from_iter(news.iter().map(|message| message.text.as_str())).join(" ");
    let words = news.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    answers(format!("Told: {}", Vec::from_iter(words).join(" ")))
}

/// The latest post there with this button.
fn old_card(chat: &dyn Chat, spot: &Spot, label: &str) -> Post {
    let card = chat.posts(spot).into_iter().rfind(|post| post.buttons.iter().any(|it| it == label));
    card.unwrap_or_else(|| panic!("no post in {spot:?} has {label}"))
}

fn times_ordered(world: &World, item: &str) -> usize {
    let is_it = |(tool, order): &(String, serde_json::Value)| {
        tool == "order_create" && order["item"] == item
    };
    world.shop.calls().into_iter().filter(is_it).count()
}

/// The answer to a Slack DM.
async fn answer_to(world: &World, who: &str, text: &str) -> String {
    let dm = Chat::dm(&world.slack, who, text).await;
    next_where(&world.slack, &dm, |post| post.text.starts_with("Told")).await.text
}

/// Approves a request that was open in the fixture, and waits for the answer that names its item.
async fn approves_old_order(old: &Upgraded, chat: &dyn Chat, who: &str, spot: &Spot, item: &str) {
    let card = old_card(chat, spot, "Approve");
    assert_has!(card.text, item);
    assert_eq!(times_ordered(&old.world, item), 0);
    chat.click(who, &card, "Approve").await;
    old.confirms_restore(chat, who, spot).await;
    let is_answer = |post: &Post| post.text.starts_with("Told") && post.text.contains(item);
    assert_has!(next_where(chat, spot, is_answer).await.text, "is receipt");
    let decided = chat.await_post(spot, &card.id, &|post| post.buttons.is_empty()).await;
    assert_has!(decided.text, "Approved by");

    chat.click(who, &card, "Approve").await;
    chat.next_ephemeral_post(who, spot).await;
    assert_eq!(times_ordered(&old.world, item), 1);
}

from_every_source! {
    async fn an_old_card_places_its_order_once_and_a_new_mention_goes_through_approval(old) {
        let _bot = old.world.serve().await;
        let on_one_platform = async |(platform, chat): (&str, &dyn Chat)| {
            let (bolts, nuts) = (format!("{platform} bolts"), format!("{platform} nuts"));
            approves_old_order(old, chat, "omar", &old.spot(platform), &bolts).await;

            let order = format!("call shop__order_create {}", json!({"item": nuts}));
            let spot = chat.mention("omar", "buying", &order).await;
            let card = next_where(chat, &spot, |post| post.buttons.contains(&"Approve".into())).await;
            assert_eq!(times_ordered(&old.world, &nuts), 0);
            chat.click("omar", &card, "Approve").await;
            await_text(chat, &spot, &format!("{nuts} is receipt")).await;
        };
        futures::future::join_all(old.platforms.all().map(on_one_platform)).await;
        old.world.settled().await;
        assert_eq!(old.world.shop.tools_called(), ["order_create"; 6]);
    }

    async fn work_that_was_under_way_is_finished(old) {
        let (world, chat) = (&old.world, &old.world.slack);
        let _bot = world.serve().await;

        // Ada's run had made its call, and her next message and Ben's first were in the inbox.
        await_text(chat, &chat.dm_of("ben"), "is the office open").await;
        await_text(chat, &chat.dm_of("ada"), "when is lunch").await;
        // Ivy's first answer was being sent, and a file and her second answer were behind it.
        await_text(chat, &chat.dm_of("ivy"), "The minutes are attached.").await;
        world.settled().await;
        let times_told = |who: &str, text: &str| {
            chat.posts(&chat.dm_of(who)).iter().filter(|post| post.text.contains(text)).count()
        };
        assert_eq!([times_told("ada", "order get id 7 is receipt"), times_told("ada", "when is lunch")], [1, 1]);
        assert_eq!([times_told("ben", "is the office open"), times_told("ivy", "Good morning.")], [1, 1]);
        let files = chat.posts(&chat.dm_of("ivy")).into_iter().flat_map(|post| post.files);
        assert_eq!(Vec::from_iter(files), [("minutes.txt".into(), "会议纪要\n".into())]);
        assert_eq!(world.shop.calls(), []);

        // One of Lena's subagents had reported, and the other waited for her click.
        let spot = old.spot("subagents");
        approves_old_order(old, chat, "lena", &spot, "washers").await;
        assert_has!(chat.posts(&spot).last().unwrap().text, "There are 12 nuts");

        // Kai's conversation was compacted while his order waited.
        let dm = chat.dm_of("kai");
        approves_old_order(old, chat, "kai", &dm, "rivets").await;
        world.settled().await;
        let request = world.model.last_request();
        assert!(request.contains(SUMMARY) && request.contains(SKILL_BODY), "{}", request.body);
        let flags = r#"call shop__order_flag {"id": 9}"#;
        Chat::dm(chat, "kai", flags).await;
        await_text(chat, &dm, "order flag id 9 is receipt").await;
        let completes = json!({"merge": true, "todos": [{"id": "2", "status": "completed"}]});
        Chat::dm(chat, "kai", &format!("call todo {completes}")).await;
        await_text(chat, &dm, "Compare prices status completed id 2 content Order rivets status completed").await;
        assert_eq!(world.shop.tools_called(), ["order_create", "order_create", "order_flag"]);
    }

    async fn what_people_kept_is_still_there(old) {
        let (world, chat) = (&old.world, &old.world.slack);
        let _bot = world.serve().await;
        let dm = chat.dm_of("mei");
        let list = old_card(chat, &dm, "Cancel");

        let file = answer_to(world, "mei", r#"call read_file {"path": "plan.md"}"#).await;
        assert_has!(file, "订购螺栓 first");
        let is_meis = |request: &&std::sync::Arc<ModelRequest>| request.contains("订购螺栓");
        assert!(world.model.requests().iter().rfind(is_meis).unwrap().contains("ERR_CONN_42"));
        assert_has!(answer_to(world, "mei", "!new hello").await, "Mei works in Chengdu");
        let history = answer_to(world, "mei", r#"call history_search {"query": "failing deploy"}"#).await;
        assert_has!(history, "ERR CONN 42");
        let skill = answer_to(world, "kai", r#"!new call load_skill {"name": "buying"}"#).await;
        assert_has!(skill, SKILL_BODY);
        // Only the stored vector leads from this word to the document.
        let found = answer_to(world, "noor", r#"call knowledge_search {"query": "holiday"}"#).await;
        assert_has!(found, "25 days of vacation");
        assert_eq!(old.embedder.times_embedded("25 days"), 0);

        chat.click_in_row("mei", &list, 1, "Cancel").await;
        let list = chat.await_post(&dm, &list.id, &|post| !post.text.contains("water the plants")).await;
        assert_has!(list.text, "count the stock");
        let falls_due = "UPDATE schedules SET due_at = (SELECT MAX(created_at) FROM inbox) RETURNING id";
        assert_eq!(world.database.texts(falls_due).await.len(), 1);
        let fired = next_where(chat, &dm, |post| post.text.contains("Told")).await;
        assert_has!(fired.text, "count the stock");
    }

    async fn a_sign_in_is_renewed_and_used(old) {
        let (world, office) = (&old.world, office().await);
        office.change(|state| state.refresh_tokens = serde_json::from_value(old.saved.grants.clone()).unwrap());
        world.configure(&office.settings());
        let _bot = world.serve().await;

        assert_has!(answer_to(world, "noor", "call office__whoami {}").await, "whoami for noor");
        assert_eq!((office.state().refreshes, office.state().registrations), (1, 0));
    }
}
