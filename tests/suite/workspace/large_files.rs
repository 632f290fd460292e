//! Tests large workspace files: the cost of reading a page, and the quota when several runs store
//! them at once.

use futures::future::join_all;
use serde_json::json;

use super::results_of;
use crate::rig::{
    World, assert_has,
    chat::Upload,
    model::{answers, calls},
    on_both_stores,
};

fn upload(name: &str, bytes: impl Into<Vec<u8>>) -> Upload {
    Upload { name: name.into(), media_type: "text/plain".into(), bytes: bytes.into() }
}

/// Where the model was told that the attachment is.
pub fn stored_path(told: &str) -> Option<&str> {
    Some(told.split_once("stored at ")?.1.split_once(". ")?.0)
}

on_both_stores! {
    async fn a_page_of_a_large_file_is_read_without_the_rest_of_it(world) {
        let log: String = (1..=200_000).map(|n| format!("entry {n}\r\n")).collect();
        let mei = world.slack.user("U0MEI");
        world.model.script([answers("Kept.")]);
        let _bot = world.serve().await;
        mei.uploads(&mei.dm(), "keep it", upload("big.log", log)).await.next_message().await;
        let path = stored_path(world.model.last_request().last_text()).unwrap().to_owned();
        let result_of = async |tool, arguments| {
            world.model.script([calls(tool, arguments), answers("Done.")]);
            mei.dms("go on").await.next_message_where(|it| it.text().contains("Done.")).await;
            world.model.last_request().last_text().to_owned()
        };
        let page = |offset: usize| result_of("read_file", json!({"path": path, "offset": offset, "limit": 2}));

        assert_has!(page(100_000).await, "\nentry 100000\nentry 100001\n", "of 200000");
        result_of("edit_file", json!({"path": path, "old_text": "entry 1\n", "new_text": ""})).await;
        assert_has!(page(100_000).await, "\nentry 100001\nentry 100002\n", "of 199999");
        let contents = "SELECT DISTINCT content_id FROM file_chunks";
        let purge = async || mei.dms("!files purge yes").await.next_message_where(|it| it.text().contains("Deleted for good")).await;
        assert_eq!(world.database.texts(contents).await.len(), 2);
        purge().await;
        assert_eq!(world.database.texts(contents).await.len(), 1);

        // A read that needed more than its page would now fail.
        world.database.texts("DELETE FROM file_chunks WHERE seq < 5 RETURNING content_id").await;
        assert_has!(page(199_999).await, "\nentry 200000\n", "the end of the file");
        result_of("delete_file", json!({"path": path})).await;
        assert_has!(page(1).await, "no file");
        purge().await;
        assert_eq!(world.database.texts(contents).await, [""; 0]);
    }

    async fn a_large_file_that_lies_whole_in_its_row_is_read_and_edited(world) {
        results_of(world, &[("write_file", json!({"path": "old.log", "content": "x"}))]).await;
        let grow = match world.database.setting().contains("postgres") {
            false => "UPDATE files SET size = 300003,
                content = CAST(printf('%.*c', 300000, char(10)) || 'end' AS BLOB) RETURNING path",
            true => "UPDATE files SET size = 300003,
                content = convert_to(repeat(chr(10), 300000) || 'end', 'UTF8') RETURNING path",
        };
        world.database.texts(grow).await;

        let last_line = || ("read_file", json!({"path": "old.log", "offset": 300_001}));
        let edit = ("edit_file", json!({"path": "old.log", "old_text": "end", "new_text": "over"}));
        let results = results_of(world, &[last_line(), edit, last_line()]).await;
        assert_has!(results[results.len() - 3], "\nend\n", "300001 to 300001");
        assert_has!(results[results.len() - 1], "\nover\n");
    }

    async fn the_quota_holds_when_three_threads_on_two_replicas_store_files_at_once(world) {
        world.configure("limits.workspace_megabytes = 2");
        world.model.respond_with(|_| answers("Kept."));
        let _bots = [world.serve().await, world.serve().await];
        let (mei, channel) = (world.slack.user("U0MEI"), "C0BUYING");
        let mut threads = Vec::new();
        for _ in 0..3 {
            threads.push(mei.mentions(channel, "files follow").await);
            threads.last().unwrap().next_message().await;
        }

        // Each replica paces its own posts, so all of them together must fit in the channel's burst.
        let sent = threads.iter().map(|thread| {
            mei.uploads_all(thread, "here", vec![upload("part.txt", "x".repeat(600_000)); 2]).without_waiting()
        });
        let sent = Vec::from_iter(sent);
        join_all(sent.iter().map(|thread| thread.next_message_where(|it| it.text() == "Kept."))).await;
        world.settled().await;
        assert_eq!(world.database.texts("SELECT path FROM thread_files").await.len(), 3);
        let told = threads.iter().flat_map(|thread| thread.messages());
        assert_eq!(told.filter(|it| it.text().contains("part") && it.text().contains("2 MiB")).count(), 3);
    }

    async fn a_run_that_is_killed_among_its_attachments_leaves_no_room_taken(world) {
        world.configure("limits.workspace_megabytes = 2");
        world.model.respond_with(|_| answers("Kept."));
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let files = vec![upload("first.txt", "x".repeat(1_500_000)), upload("second.txt", "y")];
        let hold = world.slack.hold_downloads("second.txt");
        let dm = mei.uploads_all(&mei.dm(), "here", files).await;
        world.until_none("SELECT 'none yet' WHERE (SELECT COUNT(*) FROM file_chunks) < 6").await;
        bot.kill().await;

        hold.release();
        let bot = world.serve().await;
        assert_eq!(dm.next_message().await.text(), "Kept.");
        world.settled().await;
        assert_eq!(world.database.texts("SELECT path FROM files").await.len(), 2);
        bot.kill().await;
        let _bot = world.serve().await;
        world.until_none("SELECT 'some are left' WHERE (SELECT COUNT(*) FROM file_chunks) <> 6").await;
        assert!(world.run(&["forget", "slack:U0MEI", "--yes"], "").await.succeeded);
        assert_eq!(world.database.texts("SELECT owner FROM file_chunks").await, [""; 0]);
    }
}

#[tokio::test]
async fn large_attachments_wait_their_turn_and_small_ones_do_not() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Kept."));
    let _bot = world.serve().await;
    let hold = world.slack.hold_downloads("large.bin");
    let send = async |who: &str, file| {
        let person = world.slack.user(who);
        person.uploads(&person.dm(), "here", file).await
    };
    let mut waiting = Vec::new();
    for who in ["U0MEI", "U0OMAR", "U0LEAD"] {
        waiting.push(send(who, upload("large.bin", vec![0xff; 14 << 20])).await);
    }
    world.slack.downloads_begun(2).await;

    assert_eq!(
        send("U0EVE", upload("small.txt", "hello\n".repeat(400_000)))
            .await
            .next_message()
            .await
            .text(),
        "Kept."
    );
    assert_eq!(world.slack.downloads(), ["large.bin", "large.bin", "small.txt"]);
    hold.release();
    join_all(waiting.iter().map(|dm| dm.next_message_where(|it| it.text() == "Kept."))).await;
    assert_eq!(world.database.texts("SELECT path FROM files").await.len(), 4);
}
