//! Measures a bystander's wait while other people send and read large files.

use futures::future::join_all;
use serde_json::json;

use super::{measure, world};
use crate::{
    rig::{
        assert_has,
        chat::Upload,
        model::{answers, calls},
        slack::Thread,
    },
    workspace::large_files::stored_path,
};

const MAX_FILE_BYTES: usize = 20 << 20;

fn text_file(line: &str) -> Upload {
    let bytes = line.repeat(MAX_FILE_BYTES / line.len()).into();
    Upload { name: "large.log".into(), media_type: "text/plain".into(), bytes }
}

async fn done(thread: &Thread) {
    thread.next_message_where(|message| message.text() == "Done.").await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn five_people_each_read_sixteen_lines_of_20_mib_of_newlines() {
    let world = world(|request| {
        if !request.last_text().ends_with("read it") {
            return answers("Done.");
        }
        let path = stored_path(&request.body).unwrap();
        let line = |n: usize| json!({"path": path, "offset": 1 + n * 1_000_000, "limit": 1});
        (1..16).fold(calls("read_file", line(0)), |step, n| step.and_calls("read_file", line(n)))
    })
    .await;
    let bot = world.serve().await;
    let people = Vec::from_iter((0..5).map(|n| world.slack.user(&format!("U0READER{n}"))));
    for person in &people {
        done(&person.uploads(&person.dm(), "keep it", text_file("\n")).await).await;
    }

    let load = join_all(people.iter().map(async |person| done(&person.dms("read it").await).await));
    measure("80 one-line reads of 20 MiB files", &world, &bot, async { drop(load.await) }).await;
    let requests = world.model.requests();
    let pages = Vec::from_iter(requests.iter().flat_map(|request| request.results()));
    assert_eq!(pages.len(), 80);
    pages.iter().for_each(|page| assert_has!(page, "of 20971520"));
}

async fn attach_ten_files_in(threads: usize, name: &str) {
    let world = world(|_| answers("Done.")).await;
    let bot = world.serve().await;
    let (mei, mut messages) = (world.slack.user("U0MEI"), Vec::new());
    let file = text_file("2027-01-02 09:00:00 INFO an ordinary line of an ordinary log...\n");
    for _ in 0..threads {
        let thread = mei.mentions("C0BUYING", "files follow").await;
        done(&thread).await;
        messages.push((thread, vec![file.clone(); 10]));
    }

    let load = join_all(messages.into_iter().map(async |(thread, files)| {
        done(&mei.uploads_all(&thread, "here", files).await).await;
    }));
    measure(name, &world, &bot, async { drop(load.await) }).await;
    assert_eq!(world.database.texts("SELECT path FROM files").await.len(), 10);
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_attachments_of_20_mib() {
    attach_ten_files_in(1, "ten 20 MiB attachments").await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_attachments_of_20_mib_in_each_of_three_threads() {
    attach_ten_files_in(3, "ten 20 MiB attachments in three threads").await;
}
