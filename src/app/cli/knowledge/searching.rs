//! `teamhand knowledge search`: prints the passages that match a query best. It calls any embedding
//! and reranking models, and first stores the vectors that documents lack.

use std::{
    collections::HashSet,
    io::{Write, stdout},
    mem::discriminant,
};

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use super::embed;
use crate::{
    app::cli::progress::Progress,
    features::knowledge::{self, Embedder, Knowledge, Passage, ReadableCollections},
    text::printable,
};

/// Searches for `query`. If that is `-`, each line of standard input is a query.
pub async fn search(
    knowledge: &Knowledge,
    readable: &ReadableCollections,
    query: &str,
    limit: usize,
    json: bool,
) -> anyhow::Result<()> {
    let (mut progress, mut warned) = (Progress::new("Searching"), HashSet::new());
    if !knowledge::has_documents(&knowledge.store, readable).await? {
        progress.say("There is nothing to search yet. Run `teamhand knowledge add` or `teamhand knowledge sync`.");
    }
    embed(knowledge, Embedder::QUERY_TIMEOUT).await;
    let mut answer = async |query: &str| {
        let found = knowledge.search(readable, query, limit).await?;
        for shortfall in found.degradations.iter().filter(|it| warned.insert(discriminant(*it))) {
            progress.say(&format!("warning: {shortfall}"));
        }
        let printed = if json { as_json(&found.passages) } else { as_text(&found.passages) };
        anyhow::Ok(writeln!(stdout(), "{printed}")?)
    };
    if query != "-" {
        return answer(query).await;
    }
    let mut lines = BufReader::new(stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        answer(&String::from_utf8_lossy(&line)).await?;
    }
    Ok(())
}

fn as_json(passages: &[Passage]) -> String {
    let entry = |Passage { document_info, chunk, score, .. }: &Passage| {
        json!({
            "source": document_info.source, "heading": chunk.heading, "text": chunk.text, "score": score,
            "page": chunk.page, "collection": document_info.collection,
        })
    };
    json!(Vec::from_iter(passages.iter().map(entry))).to_string()
}

fn as_text(passages: &[Passage]) -> String {
    let entry = |(Passage { document_info, chunk, score, .. }, nth): (&Passage, usize)| {
        let mut about = document_info.source.clone();
        about.extend((!chunk.heading.is_empty()).then(|| format!(" · {}", chunk.heading)));
        about.extend(chunk.page.map(|page| format!(" · page {page}")));
        let text = chunk.text.replace('\n', "\n   ");
        format!("{nth}. {} ({score:.2})\n   {text}\n", printable(&about))
    };
    match passages {
        [] => "Nothing matches.".into(),
        _ => Vec::from_iter(passages.iter().zip(1..).map(entry)).join("\n"),
    }
}
