//! Tests that a knowledge collection is readable only by its audience.

use serde_json::json;

use super::{always_searches, found, knowledge, searches};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    embedder::FakeEmbedder,
    model::{answers, calls},
    on_both_stores,
};

const SECRETS: [&str; 3] = ["apricot", "banana", "cherry"];

/// Which of the secrets were in any request since the given one.
fn seen(world: &World, since: usize) -> Vec<&'static str> {
    let requests = world.model.requests().split_off(since);
    SECRETS.into_iter().filter(|word| requests.iter().any(|it| it.body.contains(word))).collect()
}

on_both_stores! {
    async fn a_restricted_document_reaches_no_request_that_is_made_elsewhere(world) {
        let (chat, embedder) = (&world.slack, FakeEmbedder::start().await);
        world.configure(&embedder.settings("embedding", "one"));
        world.configure(&format!(
            "groups.board = [{:?}]\n\
             knowledge.team.folders = ['docs']\n\
             knowledge.hr = {{ folders = ['docs/hr'], rooms = [{:?}] }}\n\
             knowledge.board.people = ['group:board']",
            chat.person("mei"), chat.room("hr"),
        ));
        world.write("docs/all.md", "The vacation word is apricot.");
        world.write("docs/hr/pay.md", "The vacation word is banana.");
        world.write("plans.md", "The vacation word is cherry.");
        knowledge(world, &["add", "docs", "--collection", "team"]).await;
        knowledge(world, &["add", "plans.md", "--collection", "board"]).await;
        // Naming no collection moves nothing.
        assert_has!(knowledge(world, &["add", "plans.md"]).await, "unchanged 1");
        let _bot = world.serve().await;

        let everything = |step| (1..=3).fold(step, |step: crate::rig::model::Step, id| {
            let path = format!("/knowledge/{id}.md");
            step.and_calls("read_file", json!({"path": path})).and_calls("search_files", json!({"path": path, "pattern": "word"}))
        });
        for (who, room, open) in [
            ("mei", Some("hr"), &SECRETS[..2]),
            ("mei", Some("ops"), &SECRETS[..1]),
            ("omar", None, &SECRETS[..1]),
            ("mei", None, &["apricot", "cherry"]),
        ] {
            let since = world.model.requests().len();
            world.model.script([
                everything(searches("vacation word")).and_calls("knowledge_search", json!({"query": "holiday"})),
                calls("history_search", json!({"query": "vacation word"})),
                calls("delegate_task", json!({"tasks": [{"goal": "look"}]})),
                everything(searches("holiday word")),
                answers("Reported."),
                answers("Looked."),
            ]);
            let spot = match room {
                Some(room) => Chat::mention(chat, who, room, "look").await,
                None => Chat::dm(chat, who, "look").await,
            };
            crate::rig::platforms::await_text(chat, &spot, "Looked.").await;
            assert_eq!(seen(world, since), open, "{who} in {room:?}");
        }
    }
}

#[tokio::test]
async fn the_team_is_not_its_guests_nor_a_room_shared_with_others() {
    let world = World::new().await;
    world.configure("access = { guests = true, shared_rooms = true }\nknowledge.partners.rooms = ['slack:C0SHARED']");
    world.write("a.md", "The word is apricot.");
    world.write("b.md", "The word is banana.");
    knowledge(&world, &["add", "a.md"]).await;
    knowledge(&world, &["add", "b.md", "--collection", "partners"]).await;
    world.slack.add_shared_channel("C0SHARED");
    always_searches(&world);
    let _bot = world.serve().await;

    world.slack.guest("U0GUEST").dms("word").await.next_message().await;
    assert!(!world.model.last_request().tool_names().contains(&"knowledge_search"));
    assert_eq!(seen(&world, 0), [""; 0]);
    world.slack.user("U0MEI").mentions("C0SHARED", "word").await.next_message().await;
    assert_eq!(seen(&world, 0), ["banana"]);
    world.slack.user("U0MEI").dms("word").await.next_message().await;
    assert_eq!(seen(&world, 0), ["apricot", "banana"]);
}

#[tokio::test]
async fn a_mistake_in_the_collections_opens_nothing() {
    let world = World::new().await;
    world.write("a.md", "apricot");
    let refusal =
        async || world.run(&["knowledge", "add", "a.md", "--collection", "hr"], "").await.stderr;
    assert_has!(refusal().await, "there is no collection `hr`");
    world.configure("knowledge.hr.people = ['bord']");
    assert_has!(refusal().await, "[knowledge.hr]", "`bord` is neither a person");

    world.configure("knowledge.hr.people = []");
    knowledge(&world, &["add", "a.md", "--collection", "hr"]).await;
    assert_eq!(found(&world, "apricot").await, ["a.md"]);
    always_searches(&world);
    for _ in ["with nobody listed", "without its section"] {
        world.ask("apricot?").await;
        assert_has!(world.model.last_request().last_text(), "Nothing matches");
        world.unconfigure("knowledge");
    }
    assert_has!(knowledge(&world, &["list"]).await, "hr (not configured)");
}

#[tokio::test]
async fn no_oversight_with_folders_opens_a_restricted_file_to_the_team() {
    let world = World::new().await;
    let refusal = async |arguments: &[&str]| {
        let ran = world.run(&[&["knowledge"], arguments].concat(), "").await;
        assert!(!knowledge(&world, &["list"]).await.contains("team\t"), "{ran:#?}");
        ran.stderr
    };
    world.configure(
        "knowledge.team.folders = ['docs']\nknowledge.hr = { folders = ['docs/hr'], people = [] }",
    );
    world.write("docs/hr/pay.md", "apricot");
    world.write("other/old.md", "banana");
    knowledge(&world, &["add", "docs", "other", "--collection", "hr"]).await;

    world.write("other/new/a.md", "cherry");
    assert_has!(refusal(&["add", "other"]).await, "files near it are in `hr`");
    std::fs::rename(world.path("docs/hr"), world.path("docs/people")).unwrap();
    assert_has!(refusal(&["sync"]).await, "which is configured and missing");
    std::fs::rename(world.path("docs/people"), world.path("docs/hr")).unwrap();
    world.unconfigure("knowledge");
    world.configure("knowledge.team.folders = ['docs']");
    assert_has!(refusal(&["sync"]).await, "It stays in `hr`");
    assert_has!(knowledge(&world, &["add", "docs/hr", "--collection", "team"]).await, "replaced 1");
}
