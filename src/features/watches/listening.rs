//! Keeps the answer to an overheard question out of the chat if it has no source, or if a person has
//! replied meanwhile. The model is told the same, and this holds when it does otherwise.

use std::{sync::LazyLock, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use regex::Regex;
use teamhand_llm::Message;
use teamhand_protocol::{Adapter, HistoryRange, MessageAddress, PersonId, Place};
use tokio::time::timeout;

use super::storage;
use crate::{
    domain::{CitationNumbering, Conversation, Trigger, Unattended},
    engine::{feature::SessionState, session::ActiveSession},
    store::Store,
    text::pattern,
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLIES_READ: usize = 50;

pub struct AnswerCheck;

#[async_trait]
impl SessionState for AnswerCheck {
    async fn withholds_answer(&self, session: &ActiveSession<'_>, answer: &str) -> bool {
        let Some(Unattended { trigger: Trigger::Question(question), .. }) =
            &session.state().unattended
        else {
            return false;
        };
        if !has_source(session.state(), answer) {
            return true;
        }
        let (store, asker) = (session.journal.store(), &session.journal.session().owner);
        let is_open = timeout(
            LOOKUP_TIMEOUT,
            is_unanswered(store, session.presenter.adapter, question, asker),
        )
        .await;
        !matches!(is_open, Ok(Ok(true)))
    }
}

/// Whether the answer cites a passage or a chat message that the run was given, or repeats a link or
/// an id that came from an MCP tool and not from the question.
fn has_source(state: &Conversation, answer: &str) -> bool {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"https?://[^\s<>)\]]*[\w/]|[A-Za-z-]*[0-9]{2,}"));
    let mut numbering = CitationNumbering::new(&state.sources);
    numbering.push(answer, true);
    let calls = state
        .messages
        .iter()
        .flat_map(|it| if let Message::Assistant(reply) = it { &reply.calls[..] } else { &[] });
    let of_servers =
        Vec::from_iter(calls.filter(|call| call.name.contains("__")).map(|call| &call.id));
    let is_from_server = |reference: &str| {
        !state.opening_request.contains(reference) && state.messages.iter().any(|it| matches!(it, Message::Tool(result) if !result.is_error && of_servers.contains(&&result.call) && result.text.contains(reference)))
    };
    numbering.cites_any()
        || !state.shown.cited_in(answer).is_empty()
        || REFERENCE.find_iter(answer).any(|it| is_from_server(it.as_str()))
}

/// Whether the question is still there, with no reply by another person or by the bot.
pub async fn is_unanswered(
    store: &Store,
    adapter: &dyn Adapter,
    question: &MessageAddress,
    asker: &PersonId,
) -> anyhow::Result<bool> {
    if storage::has_reply(store, question).await? {
        return Ok(false);
    }
    let rooms = adapter.rooms().context("the platform's rooms cannot be read")?;
    let Some(message) = rooms.message(question).await? else { return Ok(false) };
    let Some((thread, _)) = message.details.thread else { return Ok(true) };
    let place = &Place { thread: Some(thread), ..question.place.clone() };
    let range = HistoryRange {
        place,
        after: None,
        before: None,
        limit: MAX_REPLIES_READ,
        in_background: false,
    };
    let replies = adapter.history(range).await?.messages;
    Ok(!replies.iter().any(|reply| {
        reply.is_own || reply.details.author.as_ref().is_some_and(|author| author != asker)
    }))
}
