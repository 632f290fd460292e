//! Tests replicas that start at the same time, or with different versions or keys.

use crate::rig::{Engine, World, assert_has, model::answers, on_both_stores};

#[tokio::test]
async fn three_that_start_together_on_an_empty_database_migrate_it_once() {
    let world = World::on(Engine::Postgres).await;
    world.model.script([answers("Here.")]);
    let (one, two, three) = tokio::join!(world.serve(), world.serve(), world.serve());

    let dm = world.slack.user("U0MEI").dms("hi").await;
    assert_eq!(dm.next_message().await.text(), "Here.");
    let first = "SELECT description FROM _sqlx_migrations WHERE version = 1 AND success";
    assert_eq!(world.database.texts(first).await, ["start"]);
    assert!([one, two, three].iter().all(|bot| !bot.log().contains("ERROR")));
}

on_both_stores! {
    async fn an_older_binary_refuses_a_newer_store(world) {
        world.serve().await.kill().await;
        let upgrade = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
            SELECT 999, 'future', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1 RETURNING description";
        world.database.texts(upgrade).await;

        let refused = world.run(&["serve"], "").await;
        assert!(!refused.succeeded);
        assert_has!(refused.stderr, "written by a newer Teamhand", "Upgrade this one");
    }
}

#[tokio::test]
async fn a_replica_that_would_make_its_own_key_for_sign_ins_says_so() {
    let world = World::on(Engine::Postgres).await;
    let (_socket, address) = crate::start_up::closed_port();
    world.configure(&format!("skill_mcp_urls = [\"http://{address}/mcp\"]"));
    assert_has!(world.serve().await.log(), "secret_key is not set", "every replica the same");

    world.configure("secret_key = \"a phrase that all of them have\"");
    assert!(!world.serve().await.log().contains("secret_key"));
}
