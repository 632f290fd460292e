//! Has the small model read conversations that have gone quiet. It holds no lease, so no answer waits for it.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::{Agent, hooks::Filters, paying::estimate};
use crate::{
    gateway::Audience,
    limits::{Amount, Verdict},
    memory::extraction::{INSTRUCTIONS, Lesson, Stretch},
    model::{Candidate, Message, Request},
    session::{Said, Session, random_code},
    store::{Holder, MOST_MESSAGES, Quiet, Reading, Spend},
    text::tokens,
};

const AT_ONCE: usize = 4;
const MOST_TRIES: i64 = 3;
const TOKENS_OF_A_MESSAGE: u64 = 600;
const TOKENS_OF_A_STRETCH: u64 = 8_000;
/// "hi" and "thanks" are not worth a call.
const LEAST_TOKENS: u64 = 4;

impl Agent {
    /// Returns whether there was any to read.
    pub async fn reflect(&self) -> anyhow::Result<bool> {
        if !self.memory.extract {
            return Ok(false);
        }
        let after = Duration::from_secs(self.memory.seconds_until_quiet.into());
        let quiet = self.store.claim_quiet(after, AT_ONCE).await?;
        join_all(quiet.iter().map(|it| self.read(it)))
            .await
            .into_iter()
            .collect::<anyhow::Result<()>>()?;
        Ok(!quiet.is_empty())
    }

    async fn read(&self, quiet: &Quiet) -> anyhow::Result<()> {
        let (store, session) = (&self.store, &quiet.session);
        let model = self.models.small.as_ref().unwrap_or(self.models.first());
        let audience = Audience::of(store, &session.owner, &session.place).await?;
        let versions = store.memory_versions(&audience).await?;
        let (said, stopped_at) = within(store.unread_words(quiet).await?, model.prompt_limit() / 3);
        let (mut spend, mut lesson) = (None, Some(Lesson::default()));
        if said.iter().map(|it| tokens::in_text(&it.text)).sum::<u64>() >= LEAST_TOKENS
            && quiet.tries <= MOST_TRIES
        {
            let (memory, corrections) =
                (store.memory(&audience, &versions).await?, store.corrections(&audience).await?);
            let stretch = Stretch {
                session,
                said: &said,
                memory: &memory,
                corrections: &corrections,
                config: &self.memory,
            };
            let reply = self.extract(session, model, stretch.question()).await?;
            lesson = reply.as_ref().and_then(|(text, _)| stretch.lesson(text));
            spend = reply.map(|(_, spend)| spend);
        }
        if lesson.is_none() {
            tracing::warn!(
                session = session.id.0,
                attempt = quiet.tries,
                "the model gave nothing usable to remember"
            );
        }
        let reading = lesson.map(|lesson| Reading { stopped_at, lesson, versions });
        store.finish_reading((quiet, &audience), spend, reading).await
    }

    /// None if the model failed, or the budgets have no room for it now.
    async fn extract(
        &self,
        session: &Session,
        candidate: &Candidate,
        question: String,
    ) -> anyhow::Result<Option<(String, Spend)>> {
        let (messages, cache_key) =
            ([Message::user(question)], format!("memory{}-1", random_code(10)));
        let request = Request {
            system: INSTRUCTIONS,
            tools: &[],
            messages: messages[..].into(),
            cache_key: &cache_key,
        };
        let input = tokens::in_text(INSTRUCTIONS) + tokens::in_messages(&messages);
        let mut tx = self.store.begin().await?;
        let estimated = Amount::at_most(&candidate.endpoint, input);
        if tx.reserve(session, Holder::Extraction, estimated).await? != Verdict::Reserved {
            return Ok(None);
        }
        tx.commit().await?;
        self.providers.turn(&self.store, &candidate.endpoint, &session.owner).await;
        let (model, mut unseen) = (candidate.model(), |_: &str| {});
        let limit = Duration::from_secs(self.limits.seconds_per_run.get().into());
        let Ok(Ok(reply)) = timeout(limit, model.complete(request, &mut unseen)).await else {
            return Ok(None);
        };
        let usage = reply.usage.unwrap_or_else(|| estimate(candidate, input, &reply.message));
        let text = Filters::new(&self.hooks).push(&reply.message.text, true).text;
        Ok(Some((text, Spend { run: None, model: candidate.endpoint.name.clone(), usage })))
    }
}

/// As many of the messages as fit, and the last one's place in the journal if more may follow.
fn within(unread: Vec<(i64, Said)>, most_tokens: u64) -> (Vec<Said>, Option<i64>) {
    let (count, mut left) = (unread.len(), most_tokens.min(TOKENS_OF_A_STRETCH));
    let (mut taken, mut last) = (Vec::new(), None);
    for (seq, said) in unread {
        let text = tokens::shorten(&said.text, TOKENS_OF_A_MESSAGE);
        if tokens::in_text(&text) > left && !taken.is_empty() {
            break;
        }
        (left, last) = (left.saturating_sub(tokens::in_text(&text)), Some(seq));
        taken.push(Said { text, ..said });
    }
    let has_more = taken.len() < count || count == MOST_MESSAGES;
    (taken, last.filter(|_| has_more))
}
