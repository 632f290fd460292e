//! Tests knowledge search with embeddings and a reranker, also when their model changes or fails.

use super::{always_searches, found, knowledge};
use crate::rig::{World, assert_has, embedder::FakeEmbedder, on_both_stores};

async fn embedded(world: &World) -> FakeEmbedder {
    let embedder = FakeEmbedder::start().await;
    world.configure(&embedder.settings("embedding", "one"));
    world.write("docs/a.md", "Everyone gets 25 days of vacation.");
    world.write("docs/b.md", "A laptop lasts three years.");
    world.write("docs/c.md", "Lunch is at noon.");
    knowledge(world, &["add", "docs"]).await;
    embedder
}

on_both_stores! {
    async fn another_model_re_indexes_even_under_the_same_name(world) {
        let embedder = embedded(world).await;
        let finds_by_meaning = async || {
            assert_eq!(found(world, "holiday").await[0], "a.md");
            assert_eq!(found(world, "computer").await[0], "b.md");
        };
        finds_by_meaning().await;
        assert_eq!(embedder.times_embedded("three years"), 1);
        world.configure(&embedder.settings("embedding", "two"));
        finds_by_meaning().await;
        assert_eq!(embedder.times_embedded("three years"), 2);

        always_searches(world);
        let bot = world.serve().await;
        let best = async || {
            world.slack.user("U0MEI").dms("holiday").await.next_message().await;
            world.model.last_request().last_text().lines().take(2).collect::<String>()
        };
        assert_has!(best().await, "a.md");
        // The vector for a holiday is now the one that the first model gave a laptop.
        embedder.behaviour().is_swapped = true;
        assert!(!best().await.contains("b.md"));
        world.until_none("SELECT 'waiting' WHERE (SELECT SUM(is_ready) FROM knowledge_spaces) < 3").await;
        assert_has!(best().await, "a.md");
        assert_eq!(embedder.times_embedded("three years"), 3);

        bot.kill().await;
        knowledge(world, &["remove", "docs"]).await;
        let left = "SELECT 'sign' FROM knowledge_binary_vectors UNION SELECT 'vector' FROM knowledge_vectors";
        assert_eq!(world.database.texts(left).await, [""; 0]);
    }

    async fn while_the_model_is_down_keywords_go_on_and_afterwards_the_rest_is_embedded(world) {
        let embedder = embedded(world).await;
        embedder.behaviour().is_down = true;
        world.write("d.md", "After an outage, write a report.");
        let added = world.run(&["knowledge", "add", "d.md"], "").await;
        assert!(added.succeeded && added.stderr.contains("keyword only"), "{added:#?}");
        assert_eq!(found(world, "outage").await, ["d.md"]);
        always_searches(world);
        assert_has!(world.run(&["doctor"], "").await.stdout, "FAILED   embedding model");

        let bot = world.serve().await;
        world.slack.user("U0MEI").dms("vacation").await.next_message().await;
        assert_has!(world.model.last_request().last_text(), "25 days");
        bot.logs("cannot embed the knowledge").await;
        embedder.behaviour().is_down = false;
        world.until_none("SELECT text FROM knowledge_chunks WHERE id NOT IN (SELECT chunk FROM knowledge_vectors)").await;
        assert_eq!(found(world, "err_conn").await[0], "d.md");
    }
}

#[tokio::test]
async fn a_server_that_takes_few_and_short_texts_gets_them_so_and_an_identifier_beats_a_likeness() {
    let world = World::new().await;
    let embedder = embedded(&world).await;
    embedder.behaviour().max_texts = Some(10);
    embedder.behaviour().max_bytes = Some(500);
    let near_misses = (0..40).map(|n| format!("# Code\n\nERR_CONN_{} is an outage.\n\n", n + 50));
    world.write("codes.md", String::from_iter(near_misses));
    world.write("long.md", format!("My computer shows ERR_CONN_42. {}", "And so on. ".repeat(20)));
    world.write("longer.md", format!("A holiday. {}", "And so on. ".repeat(90)));
    let added = world.run(&["knowledge", "add", "codes.md", "long.md", "longer.md"], "").await;
    assert_has!(added.stderr, "Embedding 42 of 42");
    assert_eq!(embedder.times_embedded("is an outage"), 40);
    assert_eq!(found(&world, "vacation").await[..2], ["a.md", "longer.md"]);
    assert_eq!(found(&world, "ERR_CONN_42").await[0], "long.md");
}

#[tokio::test]
async fn a_reranker_has_the_last_word_while_it_answers() {
    let (world, reranker) = (World::new().await, FakeEmbedder::start().await);
    world.write("docs/a.md", "Travel policy");
    world.write("docs/b.md", "The current travel rules, which are rather longer than the others.");
    knowledge(&world, &["add", "docs"]).await;
    world.configure(&reranker.settings("reranker", "one"));
    assert_eq!(found(&world, "travel policy").await, ["b.md", "a.md"]);
    reranker.behaviour().is_down = true;
    assert_eq!(found(&world, "travel policy").await, ["a.md", "b.md"]);
}
