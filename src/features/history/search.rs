//! Searches a person's past exchanges with the agent, after indexing any that are not yet indexed.
//! The `Audience` (who asks, and in which room) limits what is read. Exchanges behind a memory
//! entry that was forgotten on request are left out.

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::{excerpt::excerpt, storage, withheld::Withholding};
use crate::{
    domain::{AddressKey, Conversation, HistoryMessage},
    features::memory::ForgottenEntries,
    store::{Audience, Corpus, SearchQuery, Store, index},
    text::local_time,
};

const CANDIDATES: usize = 40;
/// The candidate limit when entries have been forgotten, since the best matches may all be hidden.
const MORE_CANDIDATES: usize = 200;
const MAX_EXCHANGES: usize = 6;
const MAX_EXCERPT_CHARS: usize = 480;
/// Limits matches with the same text, so that a question asked daily does not fill the results.
const MAX_DUPLICATES: usize = 2;

pub struct HistoryResults {
    /// The exchanges, formatted for the model, best first.
    pub passages: Vec<String>,
    /// The addresses that the person typed in them.
    pub addresses: Vec<AddressKey>,
    /// Whether all history that the person may read in this room had been indexed.
    pub is_complete: bool,
}

pub async fn find(
    store: &Store,
    audience: &Audience,
    conversation: &Conversation,
    query: &str,
    withholding: &mut Withholding<'_>,
) -> anyhow::Result<HistoryResults> {
    let asking = conversation.run.as_ref().map(|run| &run.id);
    let is_complete = storage::catch_up_on_history(store, audience, asking).await?;
    let exchanges = exchanges(store, audience, conversation, query, withholding).await?;
    let (query, zone) = (SearchQuery::new(query), conversation.preferences.time_zone());
    let typed = exchanges.iter().flatten().filter(|message| !message.is_answer);
    let addresses = typed.flat_map(|message| AddressKey::all_in(&message.text)).collect();
    let audience = audience.clone();
    let quoting = move || {
        exchanges.iter().map(|exchange| passage(exchange, &query, &audience, &zone)).collect()
    };
    Ok(HistoryResults {
        passages: tokio::task::spawn_blocking(quoting).await?,
        addresses,
        is_complete,
    })
}

/// Finds matching messages, and pairs each with its question or its answer, in order.
async fn exchanges(
    store: &Store,
    audience: &Audience,
    conversation: &Conversation,
    query: &str,
    withholding: &mut Withholding<'_>,
) -> anyhow::Result<Vec<Vec<HistoryMessage>>> {
    let is_asking = |message: &HistoryMessage| {
        conversation.run.as_ref().is_some_and(|run| run.id == message.run)
            && conversation.latest_requests.contains(&message.text)
    };
    let mut exchanges: Vec<Vec<HistoryMessage>> = Vec::new();
    let forgotten = ForgottenEntries::load(store, audience).await?;
    let candidates = if forgotten.is_empty() { CANDIDATES } else { MORE_CANDIDATES };
    for hit in index::search(store, Corpus::History, audience, query, candidates).await? {
        let shown = || exchanges.iter().flatten();
        if shown().any(|message| message.reference == hit.reference) {
            continue;
        }
        let mut near = storage::messages_around(store, audience, &hit.reference).await?;
        withholding.apply(&mut near).await?;
        let Some(at) = near.iter().position(|message| message.reference == hit.reference) else {
            continue;
        };
        if !forgotten.is_empty() && forgotten.hide(&near).await? {
            continue;
        }
        let matched = near.remove(at);
        let duplicates = shown().filter(|message| message.text == matched.text).count();
        if is_asking(&matched) || duplicates >= MAX_DUPLICATES {
            continue;
        }
        let after = near.split_off(at);
        exchanges.push(if matched.is_answer {
            let question = near.into_iter().rfind(|message| !message.is_answer);
            question.into_iter().chain([matched]).collect()
        } else {
            // Take the longest answer: a short final one tends to refer to the text before it.
            let answers = after.into_iter().filter(|message| message.is_answer);
            [matched].into_iter().chain(answers.max_by_key(|message| message.text.len())).collect()
        });
        if exchanges.len() == MAX_EXCHANGES {
            break;
        }
    }
    Ok(exchanges)
}

fn passage(
    exchange: &[HistoryMessage],
    query: &SearchQuery,
    audience: &Audience,
    zone: &TimeZone,
) -> String {
    let heading = exchange.first().map(|first| {
        let place = match (first.is_direct, first.room == *audience.room()) {
            (true, true) => "this DM".into(),
            (true, false) => "another DM".into(),
            (false, true) => "this room".into(),
            (false, false) => format!("the room {}", first.room),
        };
        format!("{}, in {place}", local_time(first.at, zone))
    });
    let lines = exchange.iter().map(|message| {
        let who = if message.is_answer { "You" } else { "The person" };
        format!("{who}: {}", excerpt(&message.text, query, MAX_EXCERPT_CHARS))
    });
    heading.into_iter().chain(lines).join("\n")
}
