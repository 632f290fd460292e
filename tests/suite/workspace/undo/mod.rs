//! Tests that files which a run deletes or overwrites are kept, and that a person can bring them back.

mod notices;
mod space;
mod storing;
mod threads;

use crate::{
    rig::{
        World,
        chat::{Chat, Post, Spot},
        model::Step,
    },
    thread_work::{self, Turn, runs, turn},
};

const TITLE: &str = "Files deleted or replaced";
const REPORT: &str = "The report says that sales rose in March, and that they fell again in April.";

type On<'a> = (&'a World, &'a dyn Chat);

fn set_up(world: &World) {
    thread_work::set_up(world);
    world.configure("store.lease_seconds = 60");
}

/// Has the model take these steps for a DM of Mei's, and waits until everything is posted.
async fn in_dm(on @ (world, chat): On<'_>, steps: impl IntoIterator<Item = Step>) -> Turn {
    let (_, turn) = turn(on, chat.dm("mei", "please go on"), steps).await;
    world.settled().await;
    turn
}

/// What a command prints in Mei's DM.
async fn prints(on: On<'_>, command: &str) -> String {
    in_dm(on, [runs(command)]).await.results::<1>()[0].to_owned()
}

fn notices(chat: &dyn Chat, spot: &Spot) -> Vec<Post> {
    chat.posts(spot).into_iter().filter(|post| post.text.contains(TITLE)).collect()
}

async fn only_notice((world, chat): On<'_>, spot: &Spot) -> Post {
    world.settled().await;
    let [notice] = notices(chat, spot).try_into().unwrap();
    notice
}

/// Presses Undo, and returns the notice once it says so.
async fn undoes(chat: &dyn Chat, who: &str, spot: &Spot, notice: &Post) -> Post {
    chat.click(who, notice, "Undo").await;
    chat.await_post(spot, &notice.id, &|post| post.text.contains("Brought back")).await
}

/// The code that follows `!files undo` in a text.
fn code_in(text: &str) -> String {
    text.split_once("!files undo ").unwrap().1.chars().take(12).collect()
}
