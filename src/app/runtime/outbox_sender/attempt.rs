//! Makes one attempt to send an outbox message, and records the outcome: sent, retried or failed.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Cause, Content, Destination, Failure, File, Row, SendError,
    rate_limit::without_waiting,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::refusal::{give_up, give_up_unconfirmed, redirect_or_give_up};
use crate::{
    engine::jobs::POLL_INTERVAL,
    store::{OutboxMessage, Store, outbox, retry_outages},
    text::code_block,
};

const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// About a week of tries at the longest backoff.
const MAX_ATTEMPTS: i64 = 2_000;
/// Uploads can fail while posts work. After this many attempts a document goes as text, and any
/// other file stops holding up later messages.
const MAX_UPLOAD_ATTEMPTS: i64 = 3;
const MAX_LOAD_ATTEMPTS: i64 = 10;
/// Limits the copies of a message whose outcome is never stored. An expired claim may have posted
/// nothing, so it does not use up the one repeat that an unconfirmed post gets.
const MAX_EXPIRED_CLAIMS: i64 = 5;
/// The one repeat of an unconfirmed post waits for a lease's length, up to this long, so that a
/// short outage is over.
const MAX_REPEAT_DELAY: Duration = Duration::from_secs(10);

/// Tries to send the message. Returns how long it now waits for a rate limit, if it does.
pub async fn send(
    store: &Store,
    adapter: &dyn Adapter,
    mut outbound: OutboxMessage,
) -> anyhow::Result<Option<Duration>> {
    if outbound.delivery.content == Content::Nothing && outbound.delivery.replaces.is_none() {
        return retry_outages(|| outbox::mark_sent(store, &outbound, None)).await.map(|()| None);
    }
    let is_redirected = outbound.delivery.to != outbound.destination;
    if is_redirected && outbound.delivery.to.route() != adapter.route() {
        return retry_outages(|| outbox::reroute(store, &outbound)).await.map(|()| None);
    }
    if outbound.expired_claims >= MAX_EXPIRED_CLAIMS {
        let failure = Failure::new(Cause::Other, "every attempt to send it was cut off");
        return retry_outages(|| give_up_unconfirmed(store, &outbound, &failure))
            .await
            .map(|()| None);
    }
    if !outbound.was_skipped_here && adapter.needs_other_replica(&outbound.delivery) {
        return retry_outages(|| outbox::leave_to_others(store, &outbound)).await.map(|()| None);
    }
    if outbound.is_large {
        let loading = retry_outages(|| outbox::load_large_file(store, &outbound));
        let bytes = match while_claimed(store, &outbound, loading).await {
            None => return Ok(None),
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) => {
                return retry_outages(|| record_load_error(store, &outbound, &error))
                    .await
                    .map(|()| None);
            }
        };
        if let Content::File(file) = &mut outbound.delivery.content {
            file.bytes = bytes.into();
        }
    }
    if let (true, Destination::Person(_), Content::Card(card)) =
        (is_redirected, &outbound.delivery.to, &mut outbound.delivery.content)
    {
        // Drops the hint to type an answer: text typed in the DM goes to the DM's own conversation.
        card.rows.retain(|row| *row != Row::text(t!("question.hint")));
    }
    if let Some(text) = document_as_text(adapter, &outbound) {
        outbound.delivery.content = text;
    }
    let (outbound, delivery) = (&outbound, &outbound.delivery);
    let is_draft = matches!(delivery.content, Content::Draft(_));
    let sending = async {
        // A draft is never retried, and its adapter knows which of its calls must not be skipped.
        if is_draft {
            adapter.send(delivery).await
        } else {
            without_waiting(adapter.send(delivery)).await
        }
    };
    // Storing the outcome is retried, or the message would be sent again, and DingTalk cannot
    // detect duplicates.
    match while_claimed(store, outbound, sending).await {
        None => {}
        Some(Ok(posted)) => {
            let posted = Some(&posted).filter(|_| delivery.content != Content::Nothing);
            retry_outages(|| outbox::mark_sent(store, outbound, posted)).await?;
        }
        Some(Err(_)) if is_draft => {
            retry_outages(|| outbox::mark_sent(store, outbound, delivery.replaces.as_ref()))
                .await?;
        }
        Some(Err(error)) => return retry_outages(|| record_error(store, outbound, &error)).await,
    }
    Ok(None)
}

async fn record_load_error(
    store: &Store,
    outbound: &OutboxMessage,
    error: &anyhow::Error,
) -> anyhow::Result<()> {
    let failure = Failure::new(Cause::Other, format!("its file cannot be loaded: {error:#}"));
    if outbound.attempts >= MAX_LOAD_ATTEMPTS {
        return give_up(store, outbound, &failure).await;
    }
    tracing::warn!(attempt = outbound.attempts, "a message was not sent yet: {failure}");
    outbox::postpone(store, outbound, backoff(outbound)).await
}

fn backoff(outbound: &OutboxMessage) -> Duration {
    Duration::from_millis(250 << outbound.attempts.min(12)).min(MAX_BACKOFF)
}

async fn record_error(
    store: &Store,
    outbound: &OutboxMessage,
    error: &SendError,
) -> anyhow::Result<Option<Duration>> {
    let is_file = matches!(outbound.delivery.content, Content::File(_));
    let is_failing_upload = is_file && outbound.attempts >= MAX_UPLOAD_ATTEMPTS;
    if is_edit(outbound) && outbox::drop_if_superseded(store, outbound).await? {
        return Ok(None);
    }
    if is_edit(outbound) || is_failing_upload && !outbound.is_document {
        outbox::overtake(store, outbound).await?;
    }
    match error {
        SendError::Throttled(wait) => {
            return outbox::throttle(store, outbound, *wait).await.map(|()| Some(*wait));
        }
        SendError::Permanent(cause) if is_file && outbound.is_document => {
            tracing::warn!("a file was refused, and goes as messages instead: {cause}");
            outbox::retry_as_text(store, outbound).await?;
        }
        SendError::Permanent(cause) => redirect_or_give_up(store, outbound, cause).await?,
        SendError::Transient(cause) if outbound.delivery.checkpoint.is_exhausted() => {
            give_up_unconfirmed(store, outbound, &Failure::new(Cause::Unreachable, cause)).await?;
        }
        SendError::Transient(_) if is_failing_upload && outbound.is_document => {
            outbox::retry_as_text(store, outbound).await?;
        }
        SendError::Transient(cause) if outbound.attempts >= MAX_ATTEMPTS => {
            give_up(store, outbound, &SendError::Transient(cause.clone()).into()).await?;
        }
        SendError::Transient(cause) => {
            tracing::warn!(attempt = outbound.attempts, "a message was not sent yet: {cause}");
            let wait = match outbound.delivery.checkpoint.awaits_repeat() {
                true => backoff(outbound).max(store.lease().min(MAX_REPEAT_DELAY)),
                false => backoff(outbound),
            };
            outbox::postpone(store, outbound, wait).await?;
        }
    }
    Ok(None)
}

/// Whether all that is left is to change or remove a posted message, which nothing need wait for.
pub(super) fn is_edit(outbound: &OutboxMessage) -> bool {
    let delivery = &outbound.delivery;
    let is_answer = matches!(delivery.content, Content::Answer(_));
    delivery.replaces.is_some() && (!is_answer || delivery.checkpoint.is_shown())
}

/// The text to send for a document that was refused as a file, or whose platform prefers text.
fn document_as_text(adapter: &dyn Adapter, outbound: &OutboxMessage) -> Option<Content> {
    let Content::File(File { name, bytes }) = &outbound.delivery.content else { return None };
    if !outbound.is_document
        || !outbound.goes_as_text && adapter.capabilities().long_answers_as_files
    {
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
    (outbound.goes_as_text || !is_markdown && fits(&as_code)).then_some(Content::Notice(as_code))
}

/// Renews the claim during slow work. None if another process took the message over.
async fn while_claimed<T>(
    store: &Store,
    outbound: &OutboxMessage,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, renewed) = (pin!(work), &outbound.renewed_at);
    let renewing = async {
        loop {
            let due = *renewed.lock() + store.lease() / 3;
            sleep_until(due).await;
            let asked_at = Instant::now();
            match outbox::renew_claim(store, outbound).await {
                Ok(true) => *renewed.lock() = asked_at,
                Ok(false) => return,
                Err(_) => sleep(POLL_INTERVAL / 4).await,
            }
            // An edit that hangs stops holding up later messages. If this fails, the next renewal
            // does it.
            if is_edit(outbound) {
                outbox::overtake(store, outbound).await.ok();
            }
        }
    };
    // A process that was paused or cut off until its claim expired sends no more until it has
    // renewed the claim.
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
