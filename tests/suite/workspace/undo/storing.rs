//! Tests kept files under crashes, backups, erasure and expiry.

use super::{in_dm, only_notice, prints, set_up, undoes};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        model::{Gate, answers},
        on_both_stores,
        platforms::await_text,
    },
    thread_work::{asks, runs, starts},
};

const MAKES: &str = "printf 'zebra%s' fish >small; (seq 99999; cat small) >large";

on_both_stores! {
    async fn kept_files_outlast_a_crash_and_a_backup_and_are_erased_with_their_person(world) {
        set_up(world);
        world.configure("store.lease_seconds = 5");
        let (bot, on @ (_, chat), gate) = (world.serve().await, (world, &world.slack as &dyn Chat), Gate::new());
        in_dm(on, [runs(MAKES)]).await;
        world.model.script([runs("rm *"), answers("Cut off.").held(&gate), answers("Gone.")]);
        let dm = chat.dm("mei", "tidy up").await;
        gate.reached().await;
        bot.kill().await;

        assert!(world.run(&["export", "backup.gz"], "").await.succeeded);
        world.database.empty(&world.path("data")).await;
        assert!(world.run(&["import", "backup.gz"], "").await.succeeded);
        let bot = world.serve().await;
        await_text(chat, &dm, "Gone.").await;
        undoes(chat, "mei", &dm, &only_notice(on, &dm).await).await;
        assert_has!(prints(on, "wc -c *; rm *").await, "9 small", "588897 large");
        bot.kill().await;

        assert_eq!(world.database.tables_holding("zebrafish").await, ["file_chunks", "kept_files"]);
        assert!(world.run(&["forget", &chat.person("mei"), "--yes"], "").await.succeeded);
        assert_eq!(world.database.tables_holding("zebrafish").await, [""; 0]);
        assert_eq!(world.database.texts("SELECT path FROM kept_files").await, [""; 0]);
    }

    async fn kept_files_are_gone_after_a_week_and_not_before(world) {
        set_up(world);
        let (mut bot, on @ (_, chat)) = (world.serve().await, (world, &world.slack as &dyn Chat));
        in_dm(on, [runs(MAKES)]).await;
        in_dm(on, [runs("rm *")]).await;
        let (thread, _) = starts(on, "mei", [runs(MAKES)]).await;
        asks(on, ("mei", &thread), [runs("rm *")]).await;
        let notice = only_notice(on, &thread).await;

        let all: &[&str] = &["file_chunks", "kept_files", "thread_files"];
        for (hours, holding) in [(167, all), (2, &[])] {
            bot.kill().await;
            let ms: i64 = hours * 3_600_000;
            // The sweep ends with the chunks that no file has, so this one shows when it is over.
            world.database.execute(format!(
                "UPDATE kept_files SET kept_until = kept_until - {ms};
                UPDATE thread_files SET created_at = created_at - {ms}, kept_until = kept_until - {ms} WHERE kept_until > 0;
                UPDATE thread_files SET created_at = created_at - {ms} WHERE action = 'deleted';
                INSERT INTO file_chunks (content_id, seq, owner, room, session_id, fence, content)
                SELECT 'unused', 0, owner, room, session_id, fence, '' FROM file_chunks LIMIT 1"
            )).await;
            bot = world.serve().await;
            world.until_none("SELECT content_id FROM file_chunks WHERE content_id = 'unused'").await;
            if holding.is_empty() {
                world.until_none("SELECT content_id FROM file_chunks").await;
            }
            assert_eq!(world.database.tables_holding("zebrafish").await, holding);
        }
        assert_eq!(world.database.texts("SELECT path FROM thread_files").await, [""; 0]);
        chat.click("mei", &notice, "Undo").await;
        assert_has!(chat.next_ephemeral_post("mei", &thread).await.text, "a week has passed");
    }
}
