//! Measures a bystander's wait while the model streams replies that never end.

use std::time::Duration;

use futures::future::join_all;

use super::{measure, world};
use crate::rig::{assert_has, model::answers};

/// Only `seconds_per_run` differs from the defaults, under which this would take half an hour.
#[tokio::test]
#[ignore = "a measurement"]
async fn slow_streams_that_never_end() {
    let world = world(|_| answers("and so on ").then_repeats(Duration::from_millis(50))).await;
    world.configure("limits = { seconds_per_run = 20, seconds_before_streaming = 3 }");
    let bot = world.serve().await;
    let streams = (0..20).map(async |number| {
        let dm = world.slack.user(&format!("U0READER{number}")).dms("tell me everything").await;
        let report = dm.next_message_where(|message| !message.buttons().is_empty()).await;
        assert_has!(report.text(), "20 seconds of working time");
    });
    let load = async { drop(join_all(streams).await) };
    measure("20 slow streams that never end", &world, &bot, load).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn fast_streams_that_never_end() {
    let world = world(|_| answers("and so on\n\n".repeat(100)).then_repeats(Duration::ZERO)).await;
    let bot = world.serve().await;
    let streams = (0..10).map(async |number| {
        let dm = world.slack.user(&format!("U0READER{number}")).dms("tell me everything").await;
        assert_has!(dm.next_message().await.text(), "and so on");
    });
    let load = async { drop(join_all(streams).await) };
    measure("10 fast streams that never end", &world, &bot, load).await;
}
