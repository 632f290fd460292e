//! Turns documents into Markdown that keeps their headings, tables and page numbers.
//!
//! [`read`] runs the parsers in a child process, since they parse whatever people send. This crate
//! is given bytes: it knows nothing of sessions, people or where a file is kept.

mod cache;
mod csv_text;
mod html;
mod office;
mod pdf;
mod process;
mod table;
mod xlsx;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::{
    cache::Cache,
    html::html_to_markdown,
    process::{read, run_reader_process, use_sandbox},
};

/// The limit on the size of a document's compressed parts once they are unpacked.
const MAX_UNPACKED_BYTES: usize = 256 << 20;
const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Pdf,
    /// A ZIP or OLE container, which may hold a Word document or a workbook.
    Office,
    /// Delimited text, in UTF-8.
    Csv,
    /// A web page, in UTF-8.
    Html,
}

/// The text of a document.
#[derive(Clone, Serialize, Deserialize)]
pub struct Document {
    /// The text. A PDF's pages each start with a line such as `<!-- Page 3 -->`.
    pub markdown: String,
    /// The pages, from 1, that show more than could be read.
    pub unread_pages: Vec<u32>,
}

/// Why a document has no text, in words for the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ReadError {
    #[error("It is neither text, a picture, PDF, DOCX nor XLSX; a script may be able to read it.")]
    OtherKind,
    #[error("It holds no text: it is empty, a scan, or only pictures.")]
    NoText,
    #[error("Its fonts do not say which characters they draw, so its text cannot be read.")]
    Fonts,
    #[error("It is encrypted with a password.")]
    Encrypted,
    #[error("It is in an old Office format, and has to be saved as DOCX, XLSX or PDF.")]
    OldFormat,
    #[error("It is damaged, or not what its name says.")]
    Damaged,
    #[error("It unpacks to more than can be read.")]
    TooLarge,
    #[error("Reading it took too long.")]
    TooSlow,
    #[error("Its reader crashed or ran out of memory.")]
    Crashed,
}

/// Whether a paragraph is our placeholder for a page or a sheet that gave no text.
pub fn is_placeholder(paragraph: &str) -> bool {
    [pdf::SCANNED_PAGE, pdf::GARBLED_PAGE, xlsx::EMPTY_SHEET.trim()].contains(&paragraph)
}

impl Kind {
    /// Detects a binary format from its first bytes.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let after_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if after_mark.trim_ascii_start().starts_with(b"%PDF-") {
            return Some(Self::Pdf);
        }
        let signatures = [office::ZIP, office::OLE, office::RTF];
        signatures.iter().any(|start| bytes.starts_with(start)).then_some(Self::Office)
    }

    /// Parses the document in this process.
    fn convert(self, bytes: &[u8]) -> Result<Document, ReadError> {
        let text = || str::from_utf8(bytes).map_err(|_| ReadError::Damaged);
        let whole = |markdown| Document { markdown, unread_pages: Vec::new() };
        let document = match self {
            Self::Pdf => pdf::read(bytes)?,
            Self::Office => whole(office::read(bytes)?),
            Self::Csv => whole(csv_text::read(text()?)?),
            Self::Html => {
                // A saved page has no address, so only its absolute links are kept.
                let base = Url::parse("about:blank").expect("the address is valid");
                whole(html_to_markdown(text()?, &base))
            }
        };
        match document.markdown.trim().len() {
            0 => Err(ReadError::NoText),
            length if length > MAX_TEXT_BYTES => Err(ReadError::TooLarge),
            _ => Ok(document),
        }
    }
}
