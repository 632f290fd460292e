//! Finds past exchanges between a person and the agent.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{excerpt::excerpt, storage};
use crate::{
    domain::{Conversation, HistoryMessage},
    features::memory::{self, Forgotten, PastExchange},
    store::{Audience, Corpus, SearchQuery, Store, Terms, index},
    text::local_time,
};

const CANDIDATES: usize = 40;
/// For somebody who has had things forgotten, since the best matches may all be hidden.
const MORE_CANDIDATES: usize = 200;
const MAX_EXCHANGES: usize = 6;
/// In characters.
const MAX_EXCERPT_LENGTH: usize = 480;
/// Somebody who asks the same every day has said other things too.
const MAX_ALIKE: usize = 2;

pub struct HistoryResults {
    /// As the model reads them, best first.
    pub passages: Vec<String>,
    /// Everything that the audience may read had been indexed.
    pub is_complete: bool,
}

pub async fn find(
    store: &Store,
    audience: &Audience,
    conversation: &Conversation,
    query: &str,
) -> anyhow::Result<HistoryResults> {
    let asking = conversation.run.as_ref().map(|run| &run.id);
    let is_complete = storage::catch_up_on_history(store, audience, asking).await?;
    let exchanges = exchanges(store, audience, conversation, query).await?;
    let (query, zone) = (SearchQuery::new(query), conversation.preferences.time_zone());
    let audience = audience.clone();
    let quoting = move || {
        exchanges.iter().map(|exchange| passage(exchange, &query, &audience, &zone)).collect()
    };
    Ok(HistoryResults { passages: tokio::task::spawn_blocking(quoting).await?, is_complete })
}

/// Each is a remark that matched with its question or its answer, in order.
async fn exchanges(
    store: &Store,
    audience: &Audience,
    conversation: &Conversation,
    query: &str,
) -> anyhow::Result<Vec<Vec<HistoryMessage>>> {
    let is_asking = |remark: &HistoryMessage| {
        conversation.run.as_ref().is_some_and(|run| run.id == remark.run)
            && conversation.latest_requests.contains(&remark.text)
    };
    let mut exchanges: Vec<Vec<HistoryMessage>> = Vec::new();
    let forgotten: Arc<[Forgotten]> = memory::forgotten(store, audience).await?.into();
    let candidates = if forgotten.is_empty() { CANDIDATES } else { MORE_CANDIDATES };
    for hit in index::search(store, Corpus::History, audience, query, candidates).await? {
        let shown = || exchanges.iter().flatten();
        if shown().any(|remark| remark.reference == hit.reference) {
            continue;
        }
        let mut near = storage::remarks_around(store, audience, &hit.reference).await?;
        let Some(at) = near.iter().position(|remark| remark.reference == hit.reference) else {
            continue;
        };
        if is_hidden(store, audience, &forgotten, &near).await? {
            continue;
        }
        let matched = near.remove(at);
        let alike = shown().filter(|remark| remark.text == matched.text).count();
        if is_asking(&matched) || alike >= MAX_ALIKE {
            continue;
        }
        let after = near.split_off(at);
        exchanges.push(if matched.is_answer {
            let question = near.into_iter().rfind(|remark| !remark.is_answer);
            question.into_iter().chain([matched]).collect()
        } else {
            // A short last word tends to point at the longer text before it.
            let answers = after.into_iter().filter(|remark| remark.is_answer);
            [matched].into_iter().chain(answers.max_by_key(|remark| remark.text.len())).collect()
        });
        if exchanges.len() == MAX_EXCHANGES {
            break;
        }
    }
    Ok(exchanges)
}

/// Whether a forgotten entry came from these remarks of one run, or they repeat one.
async fn is_hidden(
    store: &Store,
    audience: &Audience,
    forgotten: &Arc<[Forgotten]>,
    remarks: &[HistoryMessage],
) -> anyhow::Result<bool> {
    if forgotten.is_empty() {
        return Ok(false);
    }
    let mut sources = Vec::new();
    for entry in forgotten.iter() {
        if let Some(messages) = entry.may_come_from(remarks) {
            sources
                .push((entry.wording.clone(), memory::texts_of(store, audience, messages).await?));
        }
    }
    let (forgotten, remarks) = (forgotten.clone(), remarks.to_vec());
    let judging = move || {
        let exchange = PastExchange::new(&remarks);
        // If an entry shares no words with the messages that it was extracted from, any may be its source.
        forgotten.iter().any(|entry| entry.hides(&exchange))
            || sources.iter().any(|(wording, texts)| {
                !texts.iter().any(|text| wording.is_touched_on_in(&Terms::of([text.as_str()])))
            })
    };
    Ok(tokio::task::spawn_blocking(judging).await?)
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
    let lines = exchange.iter().map(|remark| {
        let who = if remark.is_answer { "You" } else { "The person" };
        format!("{who}: {}", excerpt(&remark.text, query, MAX_EXCERPT_LENGTH))
    });
    Vec::from_iter(heading.into_iter().chain(lines)).join("\n")
}
