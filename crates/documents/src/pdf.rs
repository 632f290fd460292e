//! Reads PDF page by page, and puts a placeholder for a page whose text would be garbage.

use std::cell::LazyCell;

use lopdf::{DecompressError, Dictionary, LoadOptions, Object, Stream};
use pdf_inspector::{
    MarkdownOptions, OCR_REASON_INVISIBLE_TEXT_LAYER, OCR_REASON_SCANNED, OCR_REASON_VECTOR_TEXT,
    PdfError, TextItem, types::ItemType,
};

use crate::{Document, MAX_UNPACKED_BYTES, ReadError};

/// A `ToUnicode` map in which each code is its own character.
const IDENTITY_CMAP: &str = "1 begincodespacerange\n<0000> <FFFF>\nendcodespacerange\n\
    1 beginbfrange\n<0000> <FFFF> <0000>\nendbfrange\n";
/// A page with no more than this, such as its number, counts as blank.
const MAX_BLANK_PAGE_BYTES: usize = 20;
pub const SCANNED_PAGE: &str =
    "[This page is a scan or a picture. Text in the picture was not read.]";
pub const GARBLED_PAGE: &str =
    "[This page was not read: its fonts do not say which characters they draw.]";

pub fn read(bytes: &[u8]) -> Result<Document, ReadError> {
    // A file that does not load here may yet be repaired by the extraction.
    let options = LoadOptions::with_max_decompressed_size(MAX_UNPACKED_BYTES);
    let mut file = lopdf::Document::load_mem_with_options(bytes, options).ok();
    file.as_ref().map(check_size).transpose()?;
    let mapped = file.as_mut().and_then(with_unicode_fonts_mapped);
    let bytes = mapped.as_deref().unwrap_or(bytes);

    let extracted =
        pdf_inspector::extract_pages_markdown_mem(bytes, None).map_err(|error| match error {
            PdfError::Encrypted => ReadError::Encrypted,
            _ => ReadError::Damaged,
        })?;
    // Loose text is the fallback for pages omitted as needing OCR, such as slides with a backdrop.
    let items =
        LazyCell::new(|| pdf_inspector::extract_text_with_positions_mem(bytes).unwrap_or_default());
    let written_on = |page: u32| {
        let is_wanted =
            |item: &&TextItem| item.page == page && matches!(item.item_type, ItemType::Text);
        let items = items.iter().filter(is_wanted).cloned().collect();
        pdf_inspector::to_markdown_from_items(items, MarkdownOptions::default())
    };

    let mut document = Document { markdown: String::new(), unread_pages: Vec::new() };
    // Why there is no text, until a page has some.
    let mut error =
        Some(if extracted.pages.is_empty() { ReadError::Damaged } else { ReadError::NoText });
    for (page, number) in extracted.pages.into_iter().zip(1..) {
        let (text, placeholder) = match page.ocr_reason.as_deref() {
            _ if !page.needs_ocr => (page.markdown, None),
            // A scan that has been through OCR already.
            Some(OCR_REASON_INVISIBLE_TEXT_LAYER) => {
                match file.as_ref().map(|it| it.extract_text(&[number])) {
                    Some(Ok(text)) if is_legible(&text) => (text, None),
                    _ => (String::new(), Some(SCANNED_PAGE)),
                }
            }
            Some(OCR_REASON_SCANNED | OCR_REASON_VECTOR_TEXT) => {
                let text = Some(written_on(number)).filter(|text| is_legible(text));
                (text.unwrap_or_default(), Some(SCANNED_PAGE))
            }
            None if written_on(number).len() <= MAX_BLANK_PAGE_BYTES => (String::new(), None),
            _ => {
                error = error.and(Some(ReadError::Fonts));
                (String::new(), Some(GARBLED_PAGE))
            }
        };
        error = error.filter(|_| text.trim().is_empty());
        document.unread_pages.extend(placeholder.map(|_| number));
        let heading = format!("<!-- Page {number} -->");
        let parts = [&heading, text.trim(), placeholder.unwrap_or_default()];
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            document.markdown.extend([part, "\n\n"]);
        }
    }
    document.markdown.pop();
    error.map_or(Ok(document), Err)
}

fn is_legible(text: &str) -> bool {
    let is_garbage =
        |c: char| c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_whitespace();
    text.contains(char::is_alphanumeric) && !text.contains(is_garbage)
}

/// Refuses a file whose streams unpack to too much. Pictures are never unpacked, so do not count.
fn check_size(file: &lopdf::Document) -> Result<(), ReadError> {
    let mut left = MAX_UNPACKED_BYTES;
    let streams = file.objects.values().filter_map(|object| object.as_stream().ok());
    for stream in streams.filter(|stream| name(&stream.dict, b"Subtype") != "Image") {
        match stream.decompressed_content_with_limit(left) {
            Ok(content) => left = left.saturating_sub(content.len()),
            Err(lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. })) => {
                return Err(ReadError::TooLarge);
            }
            Err(_) => {}
        }
    }
    Ok(())
}

/// Returns the file with a `ToUnicode` map added to the fonts that need one, or None if none does.
///
/// Chinese is often set in a standard font whose encoding, such as `UniGB-UCS2-H`, is Unicode
/// itself. The extraction reads such a font only if it has a map.
fn with_unicode_fonts_mapped(file: &mut lopdf::Document) -> Option<Vec<u8>> {
    let map = file.add_object(Stream::new(Dictionary::new(), IDENTITY_CMAP.into()));
    let mut changed = false;
    for font in file.objects.values_mut().filter_map(|object| object.as_dict_mut().ok()) {
        let encoding = name(font, b"Encoding");
        if (encoding.contains("-UCS2-") || encoding.contains("-UTF16-")) && !font.has(b"ToUnicode")
        {
            font.set("ToUnicode", map);
            changed = true;
        }
    }
    let mut bytes = Vec::new();
    (changed && file.save_to(&mut bytes).is_ok()).then_some(bytes)
}

fn name<'a>(dictionary: &'a Dictionary, key: &[u8]) -> &'a str {
    let name = dictionary.get(key).and_then(Object::as_name).unwrap_or_default();
    str::from_utf8(name).unwrap_or_default()
}
