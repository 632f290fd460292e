//! Makes one attempt at one message, and decides from its outcome what happens next.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Cause, Content, Destination, Failure, File, Row, SendError,
    rate_limit::without_waiting,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::refusal::{give_up, give_up_unconfirmed, redirect_or_give_up};
use crate::{
    runtime::POLL,
    store::{Parcel, Store, sit_out},
    text::code_block,
};

const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// About a week of tries at the longest backoff.
const MAX_ATTEMPTS: i64 = 2_000;
/// Uploads can be out of order when posts are not. After this many attempts a document goes as
/// text, and any other file is overtaken.
const MAX_UPLOAD_ATTEMPTS: i64 = 3;
const MAX_LOAD_ATTEMPTS: i64 = 10;
/// A claim that ran out may have posted nothing, so it does not use up the one repeat. This bounds
/// the copies of a message whose outcome is never stored.
const MAX_EXPIRED_CLAIMS: i64 = 5;
/// The one repeat of a post in doubt waits for a lease, or this long, so that a short outage is over.
const MAX_REPEAT_DELAY: Duration = Duration::from_secs(10);

/// Returns how long the message now waits for a rate limit, if it does.
pub async fn send(
    store: &Store,
    adapter: &dyn Adapter,
    mut parcel: Parcel,
) -> anyhow::Result<Option<Duration>> {
    if parcel.delivery.content == Content::Nothing && parcel.delivery.replaces.is_none() {
        return sit_out(|| store.mark_sent(&parcel, None)).await.map(|()| None);
    }
    let is_redirected = parcel.delivery.to != parcel.destination;
    if is_redirected && parcel.delivery.to.route() != adapter.route() {
        return sit_out(|| store.reroute(&parcel)).await.map(|()| None);
    }
    if parcel.expired_claims >= MAX_EXPIRED_CLAIMS {
        let failure = Failure::new(Cause::Other, "every attempt to send it was cut off");
        return sit_out(|| give_up_unconfirmed(store, &parcel, &failure)).await.map(|()| None);
    }
    if !parcel.came_back && adapter.lacks_means(&parcel.delivery) {
        return sit_out(|| store.pass_up(&parcel)).await.map(|()| None);
    }
    if parcel.is_large {
        let loading = sit_out(|| store.load_large_file(&parcel));
        let bytes = match while_claimed(store, &parcel, loading).await {
            None => return Ok(None),
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) => {
                return sit_out(|| record_load_error(store, &parcel, &error)).await.map(|()| None);
            }
        };
        if let Content::File(file) = &mut parcel.delivery.content {
            file.bytes = bytes.into();
        }
    }
    if let (true, Destination::Person(_), Content::Card(card)) =
        (is_redirected, &parcel.delivery.to, &mut parcel.delivery.content)
    {
        // Words that are typed in the DM belong to the DM's own conversation.
        card.rows.retain(|row| *row != Row::text(t!("question.hint")));
    }
    if let Some(text) = document_as_text(adapter, &parcel) {
        parcel.delivery.content = text;
    }
    let (parcel, delivery) = (&parcel, &parcel.delivery);
    let is_draft = matches!(delivery.content, Content::Draft(_));
    let sending = async {
        // A draft is never retried, and its adapter knows which of its calls must not be skipped.
        if is_draft {
            adapter.send(delivery).await
        } else {
            without_waiting(adapter.send(delivery)).await
        }
    };
    // Unless the outcome is stored the message is sent again, which DingTalk cannot tell from a new one.
    match while_claimed(store, parcel, sending).await {
        None => {}
        Some(Ok(posted)) => {
            let posted = Some(&posted).filter(|_| delivery.content != Content::Nothing);
            sit_out(|| store.mark_sent(parcel, posted)).await?;
        }
        Some(Err(_)) if is_draft => {
            sit_out(|| store.mark_sent(parcel, delivery.replaces.as_ref())).await?;
        }
        Some(Err(error)) => return sit_out(|| record_error(store, parcel, &error)).await,
    }
    Ok(None)
}

async fn record_load_error(
    store: &Store,
    parcel: &Parcel,
    error: &anyhow::Error,
) -> anyhow::Result<()> {
    let failure = Failure::new(Cause::Other, format!("its file cannot be loaded: {error:#}"));
    if parcel.attempts >= MAX_LOAD_ATTEMPTS {
        return give_up(store, parcel, &failure).await;
    }
    tracing::warn!(attempt = parcel.attempts, "a message was not sent yet: {failure}");
    store.postpone(parcel, backoff(parcel)).await
}

fn backoff(parcel: &Parcel) -> Duration {
    Duration::from_millis(250 << parcel.attempts.min(12)).min(MAX_BACKOFF)
}

async fn record_error(
    store: &Store,
    parcel: &Parcel,
    error: &SendError,
) -> anyhow::Result<Option<Duration>> {
    let is_file = matches!(parcel.delivery.content, Content::File(_));
    let is_failing_upload = is_file && parcel.attempts >= MAX_UPLOAD_ATTEMPTS;
    if is_edit(parcel) && store.drop_if_superseded(parcel).await? {
        return Ok(None);
    }
    if is_edit(parcel) || is_failing_upload && !parcel.is_document {
        store.overtake(parcel).await?;
    }
    match error {
        SendError::Throttled(wait) => {
            return store.throttle(parcel, *wait).await.map(|()| Some(*wait));
        }
        SendError::Permanent(cause) if is_file && parcel.is_document => {
            tracing::warn!("a file was refused, and goes as messages instead: {cause}");
            store.retry_as_text(parcel).await?;
        }
        SendError::Permanent(cause) => redirect_or_give_up(store, parcel, cause).await?,
        SendError::Passing(cause) if parcel.delivery.checkpoint.is_exhausted() => {
            give_up_unconfirmed(store, parcel, &Failure::new(Cause::Unreachable, cause)).await?;
        }
        SendError::Passing(_) if is_failing_upload && parcel.is_document => {
            store.retry_as_text(parcel).await?;
        }
        SendError::Passing(cause) if parcel.attempts >= MAX_ATTEMPTS => {
            give_up(store, parcel, &SendError::Passing(cause.clone()).into()).await?;
        }
        SendError::Passing(cause) => {
            tracing::warn!(attempt = parcel.attempts, "a message was not sent yet: {cause}");
            let wait = match parcel.delivery.checkpoint.awaits_repeat() {
                true => backoff(parcel).max(store.lease().min(MAX_REPEAT_DELAY)),
                false => backoff(parcel),
            };
            store.postpone(parcel, wait).await?;
        }
    }
    Ok(None)
}

/// Whether all that is left to do is to change or remove a message, which nothing need wait for.
pub(super) fn is_edit(parcel: &Parcel) -> bool {
    let delivery = &parcel.delivery;
    let is_answer = matches!(delivery.content, Content::Answer(_));
    delivery.replaces.is_some() && (!is_answer || delivery.checkpoint.is_shown())
}

/// The text to send for a document that was refused as a file, or whose platform is better without one.
fn document_as_text(adapter: &dyn Adapter, parcel: &Parcel) -> Option<Content> {
    let Content::File(File { name, bytes }) = &parcel.delivery.content else { return None };
    if !parcel.is_document || !parcel.goes_as_text && adapter.abilities().long_answers_as_files {
        return None;
    }
    let text = String::from_utf8_lossy(bytes);
    let fits = |markdown: &str| adapter.layout().is_none_or(|layout| layout.fits(markdown));
    let is_markdown = name.ends_with(".md");
    if is_markdown && fits(&text) {
        return Some(Content::Answer(text.into()));
    }
    // Code does not grow when it is rendered.
    let as_code = format!("`{name}`\n\n{}", code_block(&text));
    (parcel.goes_as_text || !is_markdown && fits(&as_code)).then_some(Content::Notice(as_code))
}

/// Keeps the claim alive during slow work. None if another process took the message over.
async fn while_claimed<T>(
    store: &Store,
    parcel: &Parcel,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, renewed) = (pin!(work), &parcel.renewed_at);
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
            // An edit that hangs is overtaken too. If this fails, the next renewal does it.
            if is_edit(parcel) {
                store.overtake(parcel).await.ok();
            }
        }
    };
    // A process that was paused or cut off past its claim sends no more until it knows that it still has it.
    let guarded = poll_fn(|context| {
        let is_ours = renewed.lock().elapsed() < store.lease();
        if is_ours { work.as_mut().poll(context) } else { Poll::Pending }
    });
    tokio::select! {
        biased;
        () = renewing => None,
        outcome = guarded => Some(outcome),
    }
}
