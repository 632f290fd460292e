//! Checks the knowledge folders, and sends a test request to the embedding and reranking models.
//! With an embedding model, it also opens the store and enables vector search in it.

use super::{Installation, finding::Finding};
use crate::features::knowledge;

const REMEDY: &str = "Check that it is running and not overloaded";

pub async fn check(installation: &Installation) -> Vec<Finding> {
    if installation.skip_warning("knowledge", &["knowledge", "groups", "model"]).is_some() {
        return Vec::new();
    }
    let mut findings = match installation.settings.collections() {
        Err(error) => vec![Finding::failed("knowledge", format!("{error:#}"))],
        Ok(collections) => Vec::from_iter(collections.folders().map(|folder| {
            let name = folder.display();
            match folder
                .metadata()
                .and_then(|it| it.is_dir().then(|| folder.read_dir()).transpose())
            {
                Ok(_) => Finding::ok("knowledge", name),
                Err(error) => {
                    Finding::failed("knowledge", format!("{name}: {error}. Check `folders`."))
                }
            }
        })),
    };
    let embedding = installation.with_timeout(REMEDY, check_embedding(installation)).await;
    let reranking = installation.with_timeout(REMEDY, check_reranking(installation)).await;
    for (subject, outcome) in [("embedding model", embedding), ("reranker", reranking)] {
        findings.extend(
            outcome.transpose().map(|it| Finding::of(subject, it.map(|()| "answers".into()))),
        );
    }
    findings
}

async fn check_embedding(installation: &Installation) -> Result<Option<()>, String> {
    let cause = |error: anyhow::Error| format!("{error:#}");
    let Some(embedder) = installation.settings.embedder().map_err(cause)? else {
        return Ok(None);
    };
    embedder.probe().await.map_err(|error| format!("{error}. Check [model.embedding]."))?;
    // The store check reports a store that does not open.
    let Ok(store) = installation.settings.open_store().await else { return Ok(Some(())) };
    let enabled = knowledge::enable_vectors(&store).await;
    store.close().await;
    enabled.map(Some).map_err(cause)
}

async fn check_reranking(installation: &Installation) -> Result<Option<()>, String> {
    let reranker = installation.settings.reranker().map_err(|error| format!("{error:#}"))?;
    let Some(reranker) = reranker else { return Ok(None) };
    reranker.probe().await.map(Some).map_err(|error| format!("{error}. Check [model.reranker]."))
}
