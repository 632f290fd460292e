//! Measures a bystander's wait when 1,200 schedules fall due together.

use std::time::Duration;

use tokio::time::sleep;

use super::{measure, world};
use crate::{
    rig::model::answers,
    schedules::{
        ALLOW_ALL,
        bursts::{burst, scheduled_runs_started},
    },
};

/// Slack's 100 look-ups a minute make this burst last for over 12 minutes, of which it measures the start.
#[tokio::test]
#[ignore = "a measurement"]
async fn of_as_many_people() {
    let world = &world(|_| answers("Counted.")).await;
    world.configure(ALLOW_ALL);
    let bot = world.serve().await;
    burst(world, &world.slack, 1_200, 1_200, 20).await;
    measure("1,200 schedules of 1,200 people", world, &bot, sleep(Duration::from_secs(40))).await;
    assert!(scheduled_runs_started(world) > 40);
}

/// The look-ups are soon cached, so all the runs start as fast as the process lets them.
#[tokio::test]
#[ignore = "a measurement"]
async fn of_a_few_people() {
    let world = &world(|_| answers("Counted.")).await;
    world.configure(ALLOW_ALL);
    let bot = world.serve().await;
    burst(world, &world.slack, 1_200, 30, 20).await;
    let all_answered = async {
        while scheduled_runs_started(world) < 1_200 {
            sleep(Duration::from_millis(250)).await;
        }
    };
    let load = crate::rig::wait_or_panic("all to fire", all_answered);
    measure("1,200 schedules of 30 people", world, &bot, load).await;
}
