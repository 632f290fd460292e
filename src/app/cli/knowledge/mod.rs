//! `teamhand knowledge`: adds, searches, lists and removes the team's documents.

mod adding;
mod searching;

use std::{
    collections::BTreeSet,
    io::{Write, stdout},
    num::NonZeroU16,
    path::Path,
    time::Duration,
};

use anyhow::{bail, ensure};
use clap::Subcommand;
use serde_json::json;
use url::Url;

use super::progress::Progress;
use crate::{
    app::config::Settings,
    features::knowledge::{self, DocumentInfo, Knowledge, StoredDocument, absolute},
    text::{counted, printable},
};

#[derive(Subcommand)]
pub enum KnowledgeCommand {
    /// Add files, folders and URLs, or bring them up to date
    Add {
        /// Markdown, text, HTML, PDF, DOCX, CSV or XLSX
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
        /// One under [knowledge] in the configuration [default: where a document is now, else team]
        #[arg(long, value_name = "NAME")]
        collection: Option<String>,
    },
    /// Bring the folders of the configuration in step now, as `serve` does by itself
    Sync,
    /// Print the passages that match best
    Search {
        /// With `-`, one query for each line of standard input
        #[arg(required = true)]
        query: Vec<String>,
        #[arg(long, value_name = "N", default_value = "10")]
        limit: NonZeroU16,
        /// Search only this one [default: all]
        #[arg(long, value_name = "NAME")]
        collection: Option<String>,
        /// Print a JSON array for each query
        #[arg(long)]
        json: bool,
    },
    /// List the documents
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a file, all that is under a folder, a URL, or any source that `list` shows
    Remove {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
    },
}

pub async fn run(command: KnowledgeCommand, settings: &Settings) -> anyhow::Result<()> {
    teamhand_documents::use_sandbox(settings.sandbox_setup());
    let knowledge = &settings.knowledge(settings.open_store().await?)?;
    let known = |collection: Option<String>| match collection {
        Some(name) if !knowledge.collections.has(&name) => bail!(
            "there is no collection `{name}`. Add a [knowledge.{name}] section to {}.",
            settings.document.name()
        ),
        collection => Ok(collection),
    };
    let outcome = match command {
        KnowledgeCommand::Add { paths, collection } => {
            adding::add(knowledge, &paths, known(collection)?.as_deref()).await
        }
        KnowledgeCommand::Sync => adding::sync(knowledge).await,
        KnowledgeCommand::Search { query, limit, collection, json } => {
            let mut readable = knowledge.collections.all();
            if let Some(collection) = known(collection)? {
                readable = readable.only(&collection);
            }
            let query = query.join(" ");
            searching::search(knowledge, &readable, &query, limit.get().into(), json).await
        }
        KnowledgeCommand::List { json } => list(knowledge, json).await,
        KnowledgeCommand::Remove { paths } => remove(knowledge, &paths).await,
    };
    knowledge.store.close().await;
    outcome
}

/// Embeds the documents that lack vectors. A failure only warns, since keyword search still works.
async fn embed(knowledge: &Knowledge, timeout: Duration) {
    let Some(embedder) = &knowledge.embedder else { return };
    let mut progress = Progress::new("Embedding");
    let embedding =
        embedder.catch_up(&knowledge.store, timeout, |done, total| progress.show(done, total));
    if let Err(error) = embedding.await {
        progress.say(&format!(
            "warning: [model.embedding] failed: {error:#}. Until it is back, new documents are found by keyword only."
        ));
    }
}

/// Parses an HTTP or HTTPS URL, and drops its fragment, which names no other document.
fn web_address(argument: &str) -> Option<Url> {
    let mut url =
        Url::parse(argument).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_fragment(None);
    Some(url)
}

async fn list(knowledge: &Knowledge, json: bool) -> anyhow::Result<()> {
    let documents = knowledge::documents(&knowledge.store).await?;
    if json {
        let entry = |StoredDocument { document_info: info, chunks, .. }: &StoredDocument| json!({"source": info.source, "collection": info.collection, "chunks": chunks});
        return Ok(writeln!(stdout(), "{}", json!(Vec::from_iter(documents.iter().map(entry))))?);
    }
    for StoredDocument { document_info, chunks, .. } in &documents {
        let DocumentInfo { source, collection, .. } = document_info;
        let closed = if knowledge.collections.has(collection) { "" } else { " (not configured)" };
        let (size, source) = (counted(chunks, "chunk"), printable(source));
        writeln!(stdout(), "{collection}{closed}\t{size:>12}\t{source}")?;
    }
    Ok(())
}

async fn remove(knowledge: &Knowledge, paths: &[String]) -> anyhow::Result<()> {
    let (documents, mut sources) = (knowledge::documents(&knowledge.store).await?, BTreeSet::new());
    for given in paths {
        let (url, path) = (web_address(given), absolute(Path::new(given)));
        let is_meant = |source: &str| match &url {
            Some(url) => source == url.as_str(),
            None => source == given || !given.is_empty() && Path::new(source).starts_with(&path),
        };
        let all = documents.iter().map(|stored| &stored.document_info);
        let matching = Vec::from_iter(all.filter(|it| is_meant(&it.source)));
        ensure!(
            !matching.is_empty(),
            "nothing was added from {given}. `teamhand knowledge list` shows what was."
        );
        let synced = matching.iter().find(|it| it.is_synced && Path::new(&it.source).exists());
        if let Some(DocumentInfo { source, collection, .. }) = synced {
            ensure!(
                !knowledge.collections.document_info(Path::new(source), "", "").is_synced,
                "{source} is in a folder of [knowledge.{collection}], so it would come back. Move the \
                 file, or take the folder out of the configuration."
            );
        }
        sources.extend(matching.iter().map(|it| it.source.as_str()));
    }
    let sources = Vec::from_iter(sources);
    knowledge::remove_documents(&knowledge.store, &sources).await?;
    knowledge::purge_documents(&knowledge.store).await?;
    Ok(writeln!(stdout(), "Removed {}.", sources.len())?)
}
