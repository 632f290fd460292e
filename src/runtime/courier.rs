//! Sends one adapter's part of the outbox: each lane in order, and the lanes side by side.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use rust_i18n::t;
use teamhand_protocol::{Adapter, Content, Destination, Failure, Platform, Posted, SendError};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Complaint, POLL, TIME_TO_FLUSH};
use crate::{
    store::{Bell, Outgoing, Parcel, Store, sit_out},
    text::{code_block, explain},
};

const IN_FLIGHT: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// About a week of tries at the longest wait.
const MOST_ATTEMPTS: i64 = 2_000;
const MOST_ATTEMPTS_AT_A_DOCUMENT: i64 = 3;
/// The rest of the time to flush is for sends to end in, since one that is cut off is in doubt.
const TIME_TO_CLAIM: Duration = Duration::from_secs(3);

/// Runs until `last_call`, and then sends what is due for a few seconds more.
pub async fn deliver(store: &Store, adapter: &Arc<dyn Adapter>, last_call: &CancellationToken) {
    // With a token that turns out to be wrong, every waiting message would be given up as refused.
    while !adapter.is_ready() {
        if last_call.run_until_cancelled(sleep(Duration::from_millis(20))).await.is_none() {
            return;
        }
    }
    tokio::select! {
        () = send_all(store, adapter, last_call) => {}
        () = async { last_call.cancelled().await; sleep(TIME_TO_FLUSH).await } => {}
    }
}

async fn send_all(store: &Store, adapter: &Arc<dyn Adapter>, last_call: &CancellationToken) {
    let (route, mut bell) = (adapter.route(), store.bells().listen(Bell::Mail(adapter.route())));
    let (mut sending, mut complaint) = (JoinSet::new(), Complaint::default());
    let mut closing_since = None;
    loop {
        bell.mark_unchanged();
        while sending.try_join_next().is_some() {}
        let closing = last_call.is_cancelled();
        if closing && closing_since.get_or_insert_with(Instant::now).elapsed() > TIME_TO_CLAIM {
            return drop(sending.join_all().await);
        }
        let claimed = store.claim_mail(&route, IN_FLIGHT - sending.len()).await;
        for parcel in complaint.about("read the outbox", claimed).unwrap_or_default() {
            let (store, adapter) = (store.clone(), adapter.clone());
            sending.spawn(async move {
                if let Err(error) = send(&store, &*adapter, &parcel).await {
                    tracing::error!(
                        "cannot record a delivery, which will be tried again: {error:#}"
                    );
                }
            });
        }
        if closing && sending.is_empty() {
            return;
        }
        tokio::select! {
            _ = timeout(POLL, bell.changed()) => {}
            Some(_) = sending.join_next() => {}
            () = last_call.cancelled(), if !closing => {}
        }
    }
}

async fn send(store: &Store, adapter: &dyn Adapter, parcel: &Parcel) -> anyhow::Result<()> {
    let delivery = &parcel.delivery;
    let removes = delivery.content == Content::Nothing;
    if removes && delivery.replaces.is_none() {
        return store.mark_sent(parcel, None).await;
    }
    if !parcel.came_back && adapter.lacks_means(delivery) {
        return store.pass_up(parcel).await;
    }
    let takes_documents = adapter.abilities().long_answers_as_files;
    if parcel.is_document && (!takes_documents || parcel.attempts > MOST_ATTEMPTS_AT_A_DOCUMENT) {
        return send_as_text(store, parcel).await;
    }
    let Some(outcome) = while_claimed(store, parcel, adapter.send(delivery)).await else {
        return Ok(());
    };
    // Unless the outcome is stored the message is sent again, which DingTalk cannot tell from a new one.
    let wait = match outcome {
        Ok(posted) => {
            return sit_out(|| store.mark_sent(parcel, (!removes).then_some(&posted))).await;
        }
        Err(_) if matches!(delivery.content, Content::Draft(_)) => {
            return sit_out(|| store.mark_sent(parcel, delivery.replaces.as_ref())).await;
        }
        Err(SendError::Permanent(cause)) if parcel.is_document => {
            tracing::warn!("a file was refused, and goes as messages instead: {cause}");
            return send_as_text(store, parcel).await;
        }
        Err(SendError::Permanent(cause)) => return give_up(store, parcel, &cause).await,
        Err(error) if parcel.attempts >= MOST_ATTEMPTS => {
            return give_up(store, parcel, &error.into()).await;
        }
        Err(SendError::Throttled(wait)) => wait,
        Err(SendError::Passing(cause)) => {
            tracing::warn!(attempt = parcel.attempts, "a message was not sent yet: {cause}");
            LONGEST_WAIT.min(Duration::from_millis(250 << parcel.attempts.min(12)))
        }
    };
    sit_out(|| store.postpone(parcel, wait)).await
}

async fn send_as_text(store: &Store, parcel: &Parcel) -> anyhow::Result<()> {
    let Content::File(file) = &parcel.delivery.content else { return Ok(()) };
    let text = String::from_utf8_lossy(&file.bytes);
    let content = match file.name.ends_with(".md") {
        true => Content::Answer(text.into()),
        false => Content::Notice(format!("`{}`\n\n{}", file.name, code_block(&text))),
    };
    store.substitute(parcel, &content).await
}

/// Keeps the claim alive during a slow send. None if another process took the message over.
async fn while_claimed(
    store: &Store,
    parcel: &Parcel,
    sending: impl Future<Output = Result<Posted, SendError>>,
) -> Option<Result<Posted, SendError>> {
    let (mut sending, renewed) = (pin!(sending), Mutex::new(parcel.claimed_at));
    let renewing = async {
        loop {
            let due = *renewed.lock() + store.lease() / 3;
            sleep_until(due).await;
            let asked = Instant::now();
            match store.keep_claim(parcel).await {
                Ok(true) => *renewed.lock() = asked,
                Ok(false) => return,
                Err(_) => sleep(POLL / 4).await,
            }
        }
    };
    // A process that was paused or cut off past its claim sends no more until it knows that it still has it.
    let guarded = poll_fn(|context| {
        let is_ours = renewed.lock().elapsed() < store.lease();
        if is_ours { sending.as_mut().poll(context) } else { Poll::Pending }
    });
    tokio::select! {
        biased;
        () = renewing => None,
        outcome = guarded => Some(outcome),
    }
}

async fn give_up(store: &Store, parcel: &Parcel, failure: &Failure) -> anyhow::Result<()> {
    let cause = &failure.to_string();
    tracing::error!(to = parcel.delivery.to.lane(), "a message cannot be sent: {cause}");
    let word = match &parcel.delivery.to {
        _ if parcel.delivery.replaces.is_some()
            && !matches!(parcel.delivery.content, Content::Answer(_)) =>
        {
            None
        }
        // A DM that refuses a file or some words may still take a plain notice.
        Destination::Place(_) => Some(t!("session.undelivered", cause = explain(failure))),
        Destination::Person(person) if *person != parcel.delivery.owner => {
            Some(t!("session.approver_unreached", person = person, cause = explain(failure)))
        }
        Destination::Aside(..) | Destination::Person(_) => None,
    };
    let reachable = parcel.delivery.owner.platform != Platform::Terminal;
    let word = word.filter(|_| reachable).map(|word| {
        Outgoing::new(
            Destination::Person(parcel.delivery.owner.clone()),
            Content::Failure(word.into()),
        )
    });
    store.mark_failed(parcel, cause, word).await
}
