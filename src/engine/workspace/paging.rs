//! Reads one page of a file. A large file's first page costs a pass over all of it, off the serving
//! thread. Its index of lines is then cached, so each further page costs only its own bytes.

use std::sync::Arc;

use teamhand_documents::{Cache, Document};
use teamhand_llm::Image;

use super::{
    location::Location,
    memory::READS,
    reading::{self, FileContent},
    run_blocking, storage,
    tree::{CHANGED, FileSource, FileTree, MISSING, OpenFile, store_failed},
};
use crate::text::{LineIndex, PageRequest};

/// The line indexes, by the version of the file's content, and whether it was read raw. Only
/// [`FileTree::open`] gives a version, so only somebody who may read the file finds its entry.
static INDEXES: Cache<(String, bool), Arc<Indexed>> = Cache::new();

pub enum FilePage {
    /// The lines, and a note on where they end.
    Text(String, String),
    Picture(Image),
}

struct Indexed {
    lines: LineIndex,
    /// None where the stored bytes are the text, so that a page is read from the store.
    text: Option<Arc<Document>>,
}

impl FileTree<'_> {
    /// Reads one page of a file. With `raw`, CSV and HTML are left as they are written.
    pub async fn page(
        &self,
        path: &str,
        raw: bool,
        request: PageRequest,
    ) -> Result<FilePage, String> {
        let (path, file) = (Location::parse(path)?.path(), self.open(path).await?);
        let chunks = match &file.source {
            FileSource::Chunks(id) => Some(id.clone()),
            _ => None,
        };
        let indexed = match self.index(&path, file, raw).await? {
            Ok(indexed) => indexed,
            Err(image) => return Ok(FilePage::Picture(image)),
        };
        let (text, position) = match &indexed.text {
            Some(text) => indexed.lines.page(&text.markdown, request),
            None => {
                let (id, span) = (chunks.ok_or(MISSING)?, indexed.lines.span(request));
                let span = storage::read_file_chunks(self.store, &id, span).await;
                let span = span.map_err(store_failed)?.ok_or(CHANGED)?;
                let (text, position) =
                    indexed.lines.page_in(&String::from_utf8_lossy(&span), request);
                (text.replace("\r\n", "\n"), position)
            }
        };
        Ok(FilePage::Text(text, position))
    }

    /// Indexes a file's lines, or finds that in the cache. A picture is the inner error.
    async fn index(
        &self,
        path: &str,
        file: OpenFile,
        raw: bool,
    ) -> Result<Result<Arc<Indexed>, Image>, String> {
        let key = file.version.clone().map(|version| (version, raw));
        let cached = || key.as_ref().and_then(|key| INDEXES.get(key));
        if let Some(indexed) = cached() {
            return Ok(Ok(indexed));
        }
        let _memory = READS.acquire(file.size).await;
        // The read that we waited for may have been of the same file.
        if let Some(indexed) = cached() {
            return Ok(Ok(indexed));
        }
        let may_page_from_store = matches!(file.source, FileSource::Chunks(_))
            && (raw || reading::converted_as(path).is_none());
        let bytes = self.content(file).await?.ok_or(CHANGED)?;
        let indexing = move || {
            let lines = may_page_from_store.then(|| reading::plain_text(&bytes).map(LineIndex::of));
            lines.flatten().ok_or(bytes)
        };
        let indexed = match run_blocking(indexing).await? {
            Ok(lines) => Indexed { lines, text: None },
            Err(bytes) => {
                let reading = match raw {
                    true => reading::read_raw(path, bytes).await,
                    false => reading::read(path, bytes).await,
                };
                let text = match reading {
                    FileContent::Text(markdown) => {
                        Document { markdown, unread_pages: Vec::new() }.into()
                    }
                    FileContent::Document(document) => document,
                    FileContent::Picture(image) => return Ok(Err(image)),
                    FileContent::Unreadable(why) => {
                        return Err(format!("The file cannot be read. {why}"));
                    }
                };
                let indexing =
                    move || Indexed { lines: LineIndex::of(&text.markdown), text: Some(text) };
                run_blocking(indexing).await?
            }
        };
        let size = indexed.lines.size_in_memory()
            + indexed.text.as_ref().map_or(0, |it| it.markdown.len());
        let indexed = Arc::new(indexed);
        if let Some(key) = key {
            INDEXES.put(key, indexed.clone(), size);
        }
        Ok(Ok(indexed))
    }
}
