//! Turns documents into Markdown that keeps their headings, tables and page numbers. The readers
//! run in a [child process](child), since they parse whatever people send.

mod cache;
mod child;
mod delimited;
mod office;
mod pdf;
mod sheets;
mod table;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::{
    cache::Cache,
    child::{read, serve, use_sandbox},
};
use crate::web::html;

/// The most that a document's compressed parts may come to.
const LARGEST_UNPACKED: usize = 256 << 20;
const LONGEST_TEXT: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Pdf,
    /// A ZIP or OLE container, which may hold a Word document or a workbook.
    Office,
    /// This and `Html` are given as UTF-8.
    Csv,
    Html,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Document {
    /// A PDF's pages each start with a line such as `<!-- Page 3 -->`.
    pub markdown: String,
    /// The pages, from 1, that show more than could be read.
    pub unread_pages: Vec<u32>,
}

/// Why a document has no text, in words for the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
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

/// Whether a paragraph is our own word on a page or a sheet that gave no text.
pub fn is_gap(paragraph: &str) -> bool {
    [pdf::PICTURE, pdf::GARBLED, sheets::BLANK.trim()].contains(&paragraph)
}

impl Kind {
    /// The kinds that their first bytes give away.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let after_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if after_mark.trim_ascii_start().starts_with(b"%PDF-") {
            return Some(Self::Pdf);
        }
        [office::ZIP, office::OLE, office::RTF]
            .iter()
            .any(|start| bytes.starts_with(start))
            .then_some(Self::Office)
    }

    fn convert(self, bytes: &[u8]) -> Result<Document, Refusal> {
        let text = || str::from_utf8(bytes).map_err(|_| Refusal::Damaged);
        let whole = |markdown| Document { markdown, unread_pages: Vec::new() };
        let document = match self {
            Self::Pdf => pdf::read(bytes)?,
            Self::Office => whole(office::read(bytes)?),
            Self::Csv => whole(delimited::read(text()?)?),
            Self::Html => {
                // A saved page has no address, so only its absolute links are kept.
                let nowhere = Url::parse("about:blank").expect("the address is valid");
                whole(html::readable(text()?, &nowhere))
            }
        };
        match document.markdown.trim().len() {
            0 => Err(Refusal::NoText),
            length if length > LONGEST_TEXT => Err(Refusal::TooLarge),
            _ => Ok(document),
        }
    }
}
