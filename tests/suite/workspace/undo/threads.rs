//! Tests Undo for the files that a thread's people share.

use super::{REPORT, only_notice, set_up, undoes};
use crate::{
    rig::{
        World, assert_has, chat::Chat, on_both_stores, platforms::on_every_platform,
        rooms::RoomControls,
    },
    thread_work::{asks, deletes, reads, runs, starts, text_file, writes},
};

on_every_platform! {
    async fn anybody_in_the_thread_can_bring_its_files_back_and_nobody_elsewhere(world, chat) {
        set_up(world);
        let (_bot, on) = (world.serve().await, (world, chat));
        let (thread, _) = starts(on, "mei", [writes("report.md", REPORT), writes("list.md", "milk")]).await;
        asks(on, ("omar", &thread), [reads("report.md"), reads("list.md"), runs("rm report.md; echo x >list.md"), writes("list.md", "y")]).await;
        let notice = only_notice(on, &thread).await;
        assert_has!(notice.text.replace('`', ""), "Deleted: report.md", "Replaced: list.md");

        let code = chat.values(&notice)[0].rsplit(':').next().unwrap().to_owned();
        let elsewhere = chat.mention("lena", "general", &format!("!files undo {code}")).await;
        assert_has!(chat.next_ephemeral_post("lena", &elsewhere).await.text, "Only the person");
        undoes(chat, "mei", &thread, &notice).await;
        let omar = asks(on, ("omar", &thread), [runs("cat report.md list.md"), reads("/versions/list.md")]).await;
        let [both, versions] = omar.results();
        assert_has!(both, REPORT, "milk");
        assert_has!(versions, "version 4", "version 3");
        assert!(omar.has("pressed Undo"));
    }
}

on_both_stores! {
    async fn a_file_that_is_deleted_from_another_thread_comes_back_in_its_own(world) {
        set_up(world);
        let (_bot, on @ (_, chat)) = (world.serve().await, (world, &world.slack as &dyn Chat));
        let (first, _) = starts(on, "mei", [writes("report.md", REPORT)]).await;
        let (second, _) = starts(on, "mei", [runs("rm -rf *")]).await;
        assert_has!(asks(on, ("omar", &first), [reads("report.md")]).await.results::<1>()[0], "no file");
        let notice = only_notice(on, &second).await;
        chat.click("omar", &notice, "Undo").await;
        assert_has!(chat.next_ephemeral_post("omar", &second).await.text, "Only the person");
        undoes(chat, "mei", &second, &notice).await;
        assert_has!(asks(on, ("omar", &first), [reads("report.md")]).await.results::<1>()[0], REPORT);
    }

    async fn a_colleagues_later_change_stays_and_their_upload_is_not_for_another_to_purge(world) {
        set_up(world);
        let (_bot, on @ (_, chat)) = (world.serve().await, (world, &world.slack as &dyn Chat));
        let (thread, _) = starts(on, "mei", []).await;
        world.slack.say_with_file("omar", &thread, "@lena here", text_file("report.txt", REPORT)).await;
        asks(on, ("mei", &thread), [deletes("uploads/report.txt")]).await;
        let notice = only_notice(on, &thread).await;
        chat.mention_in("mei", &thread, "!files purge yes").await;
        assert_has!(chat.next_ephemeral_post("mei", &thread).await.text, "nothing was deleted");
        asks(on, ("lena", &thread), [writes("uploads/report.txt", "by Lena")]).await;

        assert_has!(undoes(chat, "mei", &thread, &notice).await.text, "report-restored.txt");
        let lena = asks(on, ("lena", &thread), [runs("cat uploads/*")]).await;
        assert_has!(lena.results::<1>()[0], "by Lena", REPORT);
    }
}
