//! Reads a DOCX or XLSX file as Markdown, after checking its kind and its unpacked size.

use std::io::{self, Cursor, Read};

use anydoc::{ConvertError, Format};
use zip::ZipArchive;

use crate::{MAX_UNPACKED_BYTES, ReadError, xlsx};

/// The first bytes of each container format.
pub const ZIP: &[u8] = b"PK\x03\x04";
pub const OLE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
/// Many `.doc` files are really RTF.
pub const RTF: &[u8] = b"{\\rtf";

pub fn read(bytes: &[u8]) -> Result<String, ReadError> {
    match (bytes.starts_with(ZIP), Format::from_bytes(bytes)) {
        (true, Some(Format::Docx)) => {
            check_size(bytes)?;
            anydoc::to_markdown_bytes(bytes, Format::Docx).map_err(|error| match error {
                ConvertError::ResourceLimit { .. } => ReadError::TooLarge,
                _ => ReadError::Damaged,
            })
        }
        (true, Some(Format::Excel)) => check_size(bytes).and_then(|()| xlsx::read(bytes)),
        (true, _) => Err(ReadError::OtherKind),
        (false, Some(_)) => Err(ReadError::OldFormat),
        // With a password, DOCX and XLSX alike are wrapped in an OLE container.
        (false, None) => match anydoc::to_document(bytes, Format::Excel) {
            Err(ConvertError::Encrypted) => Err(ReadError::Encrypted),
            _ => Err(ReadError::OtherKind),
        },
    }
}

/// Refuses an archive that unpacks to too much.
fn check_size(bytes: &[u8]) -> Result<(), ReadError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| ReadError::Damaged)?;
    let mut left = MAX_UNPACKED_BYTES as u64;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(|_| ReadError::Damaged)?;
        let declared = part.size();
        left = left.checked_sub(declared).ok_or(ReadError::TooLarge)?;
        // Unpacks the part and counts its bytes, since it may be larger than it says.
        if io::copy(&mut part.take(declared + 1), &mut io::sink()).ok() != Some(declared) {
            return Err(ReadError::Damaged);
        }
    }
    Ok(())
}
