//! Tests the Slack adapter's file downloads and uploads.

use axum::Router;
use axum::response::Redirect;
use axum::routing::any;
use teamhand_protocol::{Adapter, Attachment, Content, Delivery, DownloadError, File, SendError};
use tokio::net::TcpListener;

use super::harness::{Bot, CHANNEL, adapter, answer, detached};
use crate::rig::assert_has;
use crate::rig::chat::{Chat, Spot, Upload};
use crate::rig::slack::{APP_TOKEN, BOT_TOKEN, FakeSlack};

async fn attach(slack: &FakeSlack, bot: &Bot, media_type: &str, text: &str) -> Attachment {
    let file = Upload { name: "a".into(), media_type: media_type.into(), bytes: text.into() };
    let mei = slack.user("U0MEI");
    mei.uploads(&mei.dm(), "", file).await;
    bot.gateway.messages().pop().unwrap().files.remove(0)
}

#[tokio::test]
async fn a_file_is_fetched_by_address_or_by_id_and_only_up_to_the_limit() {
    let (slack, bot) = Bot::connected().await;
    let file = attach(&slack, &bot, "text/csv", "a,b").await;
    let by_id =
        Attachment { handle: file.handle.rsplit('/').next().unwrap().into(), ..file.clone() };
    for file in [file, by_id] {
        assert_eq!(bot.adapter.download(&file, 3).await.unwrap(), b"a,b");
        assert!(matches!(bot.adapter.download(&file, 2).await, Err(DownloadError::TooLarge)));
    }
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_login_page_is_not_the_file_though_an_attached_page_is() {
    let (slack, bot) = Bot::connected().await;
    let page = attach(&slack, &bot, "text/html", "<p>Report</p>").await;
    assert_eq!(bot.adapter.download(&page, 999).await.unwrap(), b"<p>Report</p>");
    slack.revoke_scope("files:read");
    assert_has!(bot.adapter.download(&page, 999).await.unwrap_err(), "files:read");
}

#[tokio::test]
async fn nothing_is_asked_of_another_server_even_by_a_redirect() {
    let other = FakeSlack::start().await;
    let elsewhere = other.api_url().replace("/api", "/files-pri/F1");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new().fallback(any(Redirect::temporary(&elsewhere)));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let adapter = adapter(&origin, BOT_TOKEN, APP_TOKEN).unwrap();
    for (handle, cause) in [(elsewhere, "outside Slack"), (format!("{origin}/a"), "withheld")] {
        let file = Attachment { name: "a".into(), size: None, handle };
        assert_has!(adapter.download(&file, 999).await.unwrap_err(), cause);
    }
    assert_eq!(other.transcript(), "");
}

#[tokio::test]
async fn an_upload_in_doubt_leaves_one_copy_and_the_same_file_can_be_sent_again() {
    let slack = FakeSlack::start().await;
    let (adapter, thread) =
        (detached(&slack), slack.user("U0MEI").says(CHANNEL, "hi").without_waiting());
    let file = Content::File(File { name: "报告 a.com.csv".into(), bytes: "a,b".into() });
    let first = Delivery { content: file, ..answer(&thread, "") };
    slack.lose_next_response("files.completeUploadExternal");
    assert!(matches!(adapter.send(&first).await, Err(SendError::Transient(_))));

    let again = Delivery { in_doubt: true, ..first };
    adapter.send(&again).await.unwrap();
    let spot = Spot { channel: CHANNEL.into(), thread: thread.root().map(Into::into) };
    let files: Vec<_> = slack.posts(&spot).into_iter().flat_map(|post| post.files).collect();
    assert_eq!(files, [("报告 a.com.csv".into(), b"a,b".into())]);

    adapter
        .send(&Delivery { key: "key2".into(), checkpoint: Default::default(), ..again })
        .await
        .unwrap();
    assert_eq!(thread.messages().len(), 2);
    slack.assert_no_violations();
}
