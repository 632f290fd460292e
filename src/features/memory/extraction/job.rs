//! The background job that sends the person's messages in idle ("quiet") sessions to a model,
//! stores the memories that it extracts, and charges the call to the budgets. It does not hold the
//! session's lease, so no answer waits for it.

use std::time::Duration;

use futures::future::join_all;

use super::{
    EXTRACTION_PROMPT, Extracted, ExtractionInput,
    quiet::{self, ExtractionResult, MAX_MESSAGES, QuietSession},
};
use crate::{
    domain::RequestMessage,
    engine::{budgets::ReservationHolder, jobs::JobContext, small_model},
    features::memory::{MemoryConfig, storage},
    store::Audience,
    text::tokens,
};

const MAX_CONCURRENT: usize = 4;
const MAX_ATTEMPTS: i64 = 3;
const MAX_MESSAGE_TOKENS: u64 = 600;
const MAX_TRANSCRIPT_TOKENS: u64 = 8_000;
/// "hi" and "thanks" are not worth a call.
const MIN_TOKENS: u64 = 4;

/// Extracts memory from a few quiet sessions. Returns whether there were any.
pub async fn read_quiet_sessions(
    context: &JobContext<'_>,
    config: &MemoryConfig,
) -> anyhow::Result<bool> {
    if !config.extract {
        return Ok(false);
    }
    let after = Duration::from_secs(config.seconds_until_quiet.into());
    let quiet = quiet::claim_quiet(context.store, after, MAX_CONCURRENT).await?;
    let outcomes = join_all(quiet.iter().map(|it| read(context, config, it))).await;
    outcomes.into_iter().collect::<anyhow::Result<()>>()?;
    Ok(!quiet.is_empty())
}

async fn read(
    context: &JobContext<'_>,
    config: &MemoryConfig,
    quiet: &QuietSession,
) -> anyhow::Result<()> {
    let (store, session) = (context.store, &quiet.session);
    let model = small_model::model(context);
    let audience = Audience::of(store, &session.owner, &session.place).await?;
    let versions = storage::versions(store.on(), &audience).await?;
    let unread = quiet.unread_messages(store).await?;
    let (messages, stopped_at) = take_fitting(unread, model.prompt_limit() / 3);
    let size: u64 = messages.iter().map(|it| tokens::in_text(&it.text)).sum();
    let (mut spend, mut extracted) = (None, Some(Extracted::default()));
    if size >= MIN_TOKENS && quiet.tries <= MAX_ATTEMPTS {
        let memory = &storage::memory(store, &audience, &versions).await?;
        let corrections = &storage::corrections(store, &audience).await?;
        let input = ExtractionInput { session, messages: &messages, memory, corrections, config };
        let reply = small_model::ask(
            context,
            (session, ReservationHolder::Extraction),
            EXTRACTION_PROMPT,
            input.question(),
        )
        .await?;
        extracted = reply.as_ref().and_then(|(text, _)| input.parse_reply(text));
        spend = reply.map(|(_, spend)| spend);
    }
    if extracted.is_none() {
        let (session, attempt) = (session.id.0, quiet.tries);
        tracing::warn!(session, attempt, "the model gave nothing usable to remember");
    }
    let result =
        extracted.map(|extracted| ExtractionResult { stopped_at, extracted, audience, versions });
    quiet.finish(store, context.budgets, spend, result).await
}

/// Takes as many messages as fit, with the last one's journal position if more may follow.
fn take_fitting(
    unread: Vec<(i64, RequestMessage)>,
    max_tokens: u64,
) -> (Vec<RequestMessage>, Option<i64>) {
    let (count, mut left) = (unread.len(), max_tokens.min(MAX_TRANSCRIPT_TOKENS));
    let (mut taken, mut last) = (Vec::new(), None);
    for (seq, message) in unread {
        let text = tokens::shorten(&message.text, MAX_MESSAGE_TOKENS);
        if tokens::in_text(&text) > left && !taken.is_empty() {
            break;
        }
        (left, last) = (left.saturating_sub(tokens::in_text(&text)), Some(seq));
        taken.push(RequestMessage { text, ..message });
    }
    let has_more = taken.len() < count || count == MAX_MESSAGES;
    (taken, last.filter(|_| has_more))
}
