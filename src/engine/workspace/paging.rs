//! Reads one page of a file. The first page of a large one costs a pass over all of it, off the
//! serving thread. Its index of lines is then cached, and each further page costs only its own
//! bytes.

use std::sync::Arc;

use teamhand_documents::{Cache, Document};
use teamhand_llm::Image;

use super::{
    location::Location,
    memory::READS,
    reading::{self, FileContent, Unreadable},
    run_blocking, storage,
    tree::{CHANGED, FileTree, MISSING, OpenFile, store_failed},
};
use crate::text::{LineIndex, PageRequest};

/// The line indexes, by the version of the file's content, and whether it was read raw. Only
/// [`FileTree::open`] gives a version, so only somebody who may read the file finds its entry.
static INDEXES: Cache<(String, bool), Arc<Indexed>> = Cache::new();

pub enum FilePage {
    /// The lines, and a note on where they end.
    Text(String, String),
    Picture(Image),
    Unreadable(Unreadable),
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
        let (path, source) = (Location::parse(path)?.path(), self.open(path).await?);
        let indexed = match self.index(&path, &source, raw).await? {
            Ok(indexed) => indexed,
            Err(page) => return Ok(page),
        };
        let (text, position) = match (&indexed.text, &source) {
            (Some(text), _) => indexed.lines.page(&text.markdown, request),
            (None, source) => {
                let OpenFile::Stored(file) = source else { return Err(MISSING.into()) };
                let span = storage::file_bytes(self.store, file, indexed.lines.span(request)).await;
                let span = span.map_err(store_failed)?.ok_or(CHANGED)?;
                let (text, position) =
                    indexed.lines.page_in(&String::from_utf8_lossy(&span), request);
                (text.replace("\r\n", "\n"), position)
            }
        };
        Ok(FilePage::Text(text, position))
    }

    /// Indexes a file's lines, or finds that in the cache. For a file without text, the inner error
    /// is the page to show.
    async fn index(
        &self,
        path: &str,
        source: &OpenFile,
        raw: bool,
    ) -> Result<Result<Arc<Indexed>, FilePage>, String> {
        let key = source.version().map(|version| (version, raw));
        let cached = || key.as_ref().and_then(|key| INDEXES.get(key));
        if let Some(indexed) = cached() {
            return Ok(Ok(indexed));
        }
        let _memory = READS.acquire(source.size()).await;
        // The read that we waited for may have been of the same file.
        if let Some(indexed) = cached() {
            return Ok(Ok(indexed));
        }
        let bytes = self.bytes_of(source).await?;
        let may_page_from_store = matches!(source, OpenFile::Stored(file) if file.is_chunked())
            && (raw || reading::converted_as(path).is_none());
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
                    FileContent::Picture(image) => return Ok(Err(FilePage::Picture(image))),
                    FileContent::Unreadable(why) => return Ok(Err(FilePage::Unreadable(why))),
                };
                run_blocking(move || Indexed {
                    lines: LineIndex::of(&text.markdown),
                    text: Some(text),
                })
                .await?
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
