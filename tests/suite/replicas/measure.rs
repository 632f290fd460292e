//! Measures the takeover time after a kill, for the docs:
//! `scripts/test --test suite replicas::measure:: -- --ignored --nocapture`.

use std::time::Instant;

use crate::rig::{
    Engine, World,
    model::{Gate, answers},
};

#[tokio::test]
#[ignore = "a measurement"]
async fn time_from_a_kill_until_a_run_and_a_send_go_on_elsewhere() {
    for _ in 0..5 {
        let (world, never) = (World::on(Engine::Postgres).await, Gate::new());
        world.configure("store.lease_seconds = 10");
        world.model.script([answers("Lost.").held(&never), answers("Unsent."), answers("Again.")]);
        let (first_replica, hold) = (world.serve().await, world.slack.hold("chat.postMessage"));
        let running = world.slack.user("U0MEI").dms("one").await;
        never.reached().await;
        let unsent = world.slack.user("U0OMAR").dms("two").await;
        hold.reached().await;
        let _other = world.serve().await;

        let killed = Instant::now();
        first_replica.kill().await;
        hold.release();
        let (run, send) = tokio::join!(
            async {
                world.model.wait_for_requests(3).await;
                killed.elapsed()
            },
            async {
                world.until_none("SELECT key FROM outbox WHERE owner = 'slack:U0OMAR' AND due_at IS NOT NULL").await;
                killed.elapsed()
            },
        );
        assert_eq!(running.next_message().await.text(), "Again.");
        assert_eq!(unsent.next_message().await.text(), "Unsent.");
        println!("the run went on after {run:.1?}, and the send after {send:.1?}");
    }
}
