//! `teamhand knowledge add` and `sync`: read files and URLs into the store, send their text to any
//! embedding model, and print the counts. `sync` also removes documents whose files are gone.

use std::{
    collections::BTreeSet,
    io::{Write, stdout},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use itertools::Itertools;

use super::{embed, web_address};
use crate::{
    app::cli::progress::Progress,
    features::knowledge::{
        self, DocumentInfo, FoundFiles, Intake, IntakeOutcome, Knowledge, PlacementCheck,
        SourceContent, TEAM, public_address,
    },
};

/// How long the embedding model has for its first reply. A local server may have to load it first.
const EMBEDDING_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SKIPPED_LISTED: usize = 20;

struct Tally {
    progress: Progress,
    added: usize,
    replaced: usize,
    unchanged: usize,
    failed: usize,
}

impl Tally {
    fn new() -> Self {
        Self { progress: Progress::new("Reading"), added: 0, replaced: 0, unchanged: 0, failed: 0 }
    }

    fn count(&mut self, source: &str, outcome: &IntakeOutcome, (done, total): (usize, usize)) {
        match outcome {
            IntakeOutcome::Unchanged => self.unchanged += 1,
            IntakeOutcome::Stored { is_new, unread_pages } => {
                *(if *is_new { &mut self.added } else { &mut self.replaced }) += 1;
                if !unread_pages.is_empty() {
                    let pages = unread_pages.iter().join(", ");
                    self.progress.say(&format!(
                        "warning: {source}: no text was read from p. {pages}: a scan, or a font that cannot be read. The rest was added."
                    ));
                }
            }
            IntakeOutcome::Failed(why) => {
                self.failed += 1;
                self.progress.say(&format!("not added: {source}: {why}"));
            }
        }
        self.progress.show(done as u64, total as u64);
    }

    /// Embeds the new documents and prints the counts. Fails if any source could not be added.
    async fn conclude(self, knowledge: &Knowledge, more: &str) -> anyhow::Result<()> {
        let Self { progress, added, replaced, unchanged, failed } = self;
        drop(progress);
        embed(knowledge, EMBEDDING_TIMEOUT).await;
        writeln!(stdout(), "Added {added}, replaced {replaced}, unchanged {unchanged}{more}.")?;
        ensure!(failed == 0, "{failed} could not be added, for the causes above.");
        Ok(())
    }
}

pub async fn add(
    knowledge: &Knowledge,
    given: &[String],
    wanted: Option<&str>,
) -> anyhow::Result<()> {
    let urls = BTreeSet::from_iter(given.iter().filter_map(|it| web_address(it)));
    let paths = given.iter().filter(|it| web_address(it).is_none()).map(PathBuf::from);
    let FoundFiles { files, skipped, faults } = FoundFiles::under(paths.collect()).await?;
    let (mut tally, total) = (Tally::new(), files.len() + urls.len());
    for path in skipped.iter().take(MAX_SKIPPED_LISTED) {
        let why =
            "Its extension is not a document's, or it links out of the folder. Name it to try it.";
        tally.progress.say(&format!("skipped: {}: {why}", path.display()));
    }
    for (path, why) in faults {
        tally.count(&path.to_string_lossy(), &IntakeOutcome::Failed(why), (0, total));
    }

    let stored = knowledge::documents(&knowledge.store).await?;
    let placement = PlacementCheck::new(&knowledge.collections, &stored).await;
    let mut intake = Intake::new(knowledge, stored);
    let collection = |intake: &Intake, source: &str| {
        wanted.or(intake.collection_of(source)).unwrap_or(TEAM).to_owned()
    };
    for ((path, name), done) in files.iter().zip(1..) {
        let source = path.to_string_lossy();
        let info = knowledge.collections.document_info(path, name, &collection(&intake, &source));
        let of = info.collection.as_str();
        if wanted.is_some_and(|wanted| wanted != of) {
            let warning = format!("warning: {source}: It stays in `{of}`, whose folder it is in.");
            tally.progress.say(&warning);
        }
        let objection = placement.objection(&info, intake.collection_of(&source));
        let outcome = match objection.filter(|_| wanted != Some(of)) {
            Some(why) => IntakeOutcome::Failed(why),
            None => intake.take(info, SourceContent::of_file(path).await).await?,
        };
        tally.count(&source, &outcome, (done, total));
    }
    for (url, done) in urls.iter().zip(files.len() + 1..) {
        let (source, collection) = (url.to_string(), collection(&intake, url.as_str()));
        let name = public_address(url);
        let info = DocumentInfo { name, source, collection, added_by: None, is_synced: false };
        let outcome = intake.take(info, SourceContent::of_url(url).await).await?;
        tally.count(url.as_str(), &outcome, (done, total));
    }
    intake.finish().await?;
    let more = (!skipped.is_empty()).then(|| format!(", skipped {}", skipped.len()));
    tally.conclude(knowledge, &more.unwrap_or_default()).await
}

pub async fn sync(knowledge: &Knowledge) -> anyhow::Result<()> {
    let mut tally = Tally::new();
    let count = |path: &Path, outcome: &IntakeOutcome, at| {
        tally.count(&path.to_string_lossy(), outcome, at)
    };
    let removed = knowledge.sync_folders(count).await?;
    tally.conclude(knowledge, &format!(", removed {removed}")).await
}
