//! Checks the knowledge folders, and sends a test request to the embedding and reranking models.
//! With an embedding model, it also opens the store and enables vector search in it.

use std::path::Path;

use super::{Installation, finding::Finding, models::TIMEOUT_REMEDY};
use crate::{app::config::Settings, features::knowledge};

pub async fn check(installation: &Installation) -> Vec<Finding> {
    if installation.skip_warning("knowledge", &["knowledge", "groups", "model"]).is_some() {
        return Vec::new();
    }
    let settings = &installation.settings;
    let mut findings = match settings.collections() {
        Ok(collections) => collections.folders().map(|it| check_folder(it)).collect(),
        Err(error) => vec![Finding::failed("knowledge", error)],
    };
    let embedding = installation.with_timeout(TIMEOUT_REMEDY, check_embedding(settings)).await;
    let reranking = installation.with_timeout(TIMEOUT_REMEDY, check_reranking(settings)).await;
    for (subject, outcome) in [("embedding model", embedding), ("reranker", reranking)] {
        let outcome = outcome.flatten().transpose();
        findings.extend(outcome.map(|it| Finding::of(subject, it.map(|()| "answers".into()))));
    }
    findings
}

fn check_folder(folder: &Path) -> Finding {
    let name = folder.display();
    match folder.metadata().and_then(|it| it.is_dir().then(|| folder.read_dir()).transpose()) {
        Ok(_) => Finding::ok("knowledge", name),
        Err(error) => Finding::failed("knowledge", format!("{name}: {error}. Check `folders`.")),
    }
}

async fn check_embedding(settings: &Settings) -> Result<Option<()>, String> {
    let cause = |error: anyhow::Error| format!("{error:#}");
    let Some(embedder) = settings.embedder().map_err(cause)? else { return Ok(None) };
    embedder.probe().await.map_err(|error| format!("{error}. Check [model.embedding]."))?;
    // The store check reports a store that does not open.
    let Ok(store) = settings.open_store().await else { return Ok(Some(())) };
    let enabled = knowledge::enable_vectors(&store).await;
    store.close().await;
    enabled.map(Some).map_err(cause)
}

async fn check_reranking(settings: &Settings) -> Result<Option<()>, String> {
    let reranker = settings.reranker().map_err(|error| format!("{error:#}"))?;
    let Some(reranker) = reranker else { return Ok(None) };
    reranker.probe().await.map(Some).map_err(|error| format!("{error}. Check [model.reranker]."))
}
