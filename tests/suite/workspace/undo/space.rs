//! Tests that kept files count against the quota, and that only a person can free their space.

use super::{in_dm, notices, only_notice, prints, set_up, undoes};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        model::Step,
        on_both_stores,
        platforms::{await_text, on_every_platform},
    },
    thread_work::{asks, deletes, runs, starts},
};

fn fills(name: &str, letter: char) -> Step {
    runs(&format!("yes {letter} | head -c 400000 > {name}"))
}

on_every_platform! {
    async fn a_model_cannot_push_kept_files_out_and_the_person_can_free_their_space(world, chat) {
        set_up(world);
        world.configure("limits.workspace_megabytes = 1");
        let (_bot, on, dm) = (world.serve().await, (world, chat), chat.dm_of("mei"));
        in_dm(on, [fills("a", 'x')]).await;
        let fooled = in_dm(on, [fills("a", 'y'), fills("a", 'z'), fills("b", 'z'), deletes("a"), fills("b", 'z'), fills("c", 'z')]).await;
        let [_, again, beside, _, instead, more] = fooled.results();
        assert_has!(again, "Saved: /workspace/a");
        assert_has!(instead, "Saved: /workspace/b");
        for refused in [beside, more] {
            assert_has!(refused, "workspace is full", "!files purge");
        }
        undoes(chat, "mei", &dm, &only_notice(on, &dm).await).await;
        assert_has!(prints(on, "uniq -c a").await, "200000 x");

        assert_has!(in_dm(on, [deletes("a"), fills("c", 'x')]).await.results::<1>()[0], "workspace is full");
        let notice = notices(chat, &dm).pop().unwrap();
        chat.click("mei", &notice, "Delete for good").await;
        chat.await_post(&dm, &notice.id, &|post| post.buttons.is_empty() && post.text.contains("No longer kept: a")).await;
        chat.click("mei", &notice, "Undo").await;
        await_text(chat, &dm, "no longer kept").await;
        assert_has!(in_dm(on, [fills("c", 'x')]).await.results::<1>()[0], "Saved: /workspace/c");
        assert_eq!(world.database.texts("SELECT DISTINCT content_id FROM file_chunks").await.len(), 2);
    }
}

on_both_stores! {
    async fn many_versions_do_not_push_a_threads_kept_version_out(world) {
        set_up(world);
        world.configure("limits.workspace_megabytes = 1");
        let (_bot, on @ (_, chat)) = (world.serve().await, (world, &world.slack as &dyn Chat));
        let (thread, _) = starts(on, "mei", [fills("a", 'x')]).await;
        let fooled = asks(on, ("mei", &thread), [fills("a", 'p'), fills("a", 'q'), fills("a", 'r'), fills("b", 'x')]).await;
        assert_has!(fooled.results::<2>()[0], "Saved: /workspace/a");
        assert_has!(fooled.results::<1>()[0], "workspace is full");
        let notice = only_notice(on, &thread).await;
        let next = asks(on, ("mei", &thread), [fills("a", 's'), deletes("a"), fills("b", 'x')]).await;
        let [overwritten, _, added] = next.results();
        assert_has!(overwritten, "workspace is full");
        assert_has!(added, "workspace is full");

        undoes(chat, "mei", &thread, &notice).await;
        chat.mention_in("mei", &thread, "!files purge yes").await;
        assert_has!(chat.next_ephemeral_post("mei", &thread).await.text, "Deleted for good (files: 1)");
        let freed = asks(on, ("mei", &thread), [runs("uniq -c a"), fills("b", 'x')]).await;
        let [first, added] = freed.results();
        assert_has!(first, "200000 x");
        assert_has!(added, "Saved: /workspace/b");
    }
}
