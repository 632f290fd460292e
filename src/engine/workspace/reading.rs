//! Reads a file as text, a document or a picture. Its content decides; its name counts only for CSV
//! and HTML, which are text too, and to say what is wrong with it.

use std::{io::Cursor, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};
use teamhand_documents::{Document, Kind, ReadError};
use teamhand_llm::Image;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{UPLOADS, location::is_within};

/// The longest side of a picture. Providers scale larger ones down, and still charge for them.
const MAX_SIDE_PIXELS: u32 = 1_568;
const MAX_UNSCALED_BYTES: usize = 1024 * 1024;
/// Limits concurrent picture decoding, since a small file can unpack to 512 MiB of pixels.
static MAX_CONCURRENT_DECODES: Semaphore = Semaphore::const_new(2);

/// The file is of no kind that can be read.
const OTHER_KIND: Unreadable = Unreadable::Document(ReadError::OtherKind);

pub enum FileContent {
    Text(String),
    Document(Arc<Document>),
    Picture(Image),
    Unreadable(Unreadable),
}

/// Why a file cannot be read, in words for the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// Text, but in neither UTF-8 nor UTF-16 with its mark.
    #[error("Its text is in an unknown encoding.")]
    Encoding,
    /// Damaged, or of too many pixels.
    #[error("It is a picture that cannot be opened.")]
    Picture,
    #[error(transparent)]
    Document(#[from] ReadError),
}

pub async fn read(path: &str, bytes: Vec<u8>) -> FileContent {
    match (read_raw(path, bytes).await, converted_as(path)) {
        // What makes no table or page is still good text.
        (FileContent::Text(text), Some(kind)) => {
            let document = teamhand_documents::read(kind, text.clone().into()).await;
            document.map_or(FileContent::Text(text), FileContent::Document)
        }
        (other, _) => other,
    }
}

/// An attached CSV or HTML file is a document. Elsewhere it is source, which the model may edit.
pub fn converted_as(path: &str) -> Option<Kind> {
    kind_of_text(path).filter(|_| is_within(path, UPLOADS))
}

/// The kinds of document that only their names tell from other text.
pub fn kind_of_text(path: &str) -> Option<Kind> {
    match extension(path).as_str() {
        "csv" | "tsv" => Some(Kind::Csv),
        "html" | "htm" | "xhtml" => Some(Kind::Html),
        _ => None,
    }
}

/// Like [`read`], but leaves CSV and HTML as they are written.
pub async fn read_raw(path: &str, bytes: Vec<u8>) -> FileContent {
    let reading = match (Kind::of(&bytes), picture_format(&bytes)) {
        (Some(kind), _) => {
            let document = teamhand_documents::read(kind, bytes).await;
            document.map(FileContent::Document).map_err(Unreadable::Document)
        }
        (None, Some(format)) => {
            let permit = MAX_CONCURRENT_DECODES.acquire().await;
            let decoding = spawn_blocking(move || {
                // Held here, since the decoding goes on if its run is stopped.
                let _permit = permit;
                picture(&bytes, format)
            });
            let image = decoding.await.ok().and_then(Result::ok);
            image.map(FileContent::Picture).ok_or(Unreadable::Picture)
        }
        (None, None) => {
            let decoded = spawn_blocking(move || text(bytes)).await;
            decoded.unwrap_or(Err(Unreadable::Encoding)).map(FileContent::Text)
        }
    };
    reading.unwrap_or_else(|why| {
        FileContent::Unreadable(match (why, extension(path).as_str()) {
            (OTHER_KIND | Unreadable::Encoding, "pdf" | "docx" | "xlsx") => {
                ReadError::Damaged.into()
            }
            (OTHER_KIND, "txt" | "md" | "csv" | "tsv" | "html" | "htm") => Unreadable::Encoding,
            _ => why,
        })
    })
}

pub fn picture_format(bytes: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

fn extension(path: &str) -> String {
    path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase()
}

/// The bytes, if they read as text just as they are, apart from their line breaks.
pub fn plain_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\u{feff}') && !is_binary(bytes))
}

/// Whether it is a document, a picture, or something else that is not text in any 8-bit encoding.
pub fn is_binary(bytes: &[u8]) -> bool {
    Kind::of(bytes).is_some()
        || picture_format(bytes).is_some()
        || (bytes.contains(&0) && !str::from_utf8(bytes).is_ok_and(has_few_nuls))
}

/// A log with a stray NUL is still text.
fn has_few_nuls(text: &str) -> bool {
    text.matches('\0').count() <= text.len() / 20
}

fn text(bytes: Vec<u8>) -> Result<String, Unreadable> {
    // Decoding triples each invalid byte, so a binary file is rejected by its start first.
    let start = &bytes[..bytes.len().min(4096)];
    let is_broken = str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    if is_broken && encoding_rs::Encoding::for_bom(start).is_none() {
        return Err(if bytes.contains(&0) { OTHER_KIND } else { Unreadable::Encoding });
    }
    // Most text is UTF-8, and is then not copied.
    let (mut text, malformed) = match String::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => {
            let (text, _, malformed) = encoding_rs::UTF_8.decode(error.as_bytes());
            (text.into_owned(), malformed)
        }
    };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    match malformed {
        true if !text.contains('\0') => Err(Unreadable::Encoding),
        false if !has_few_nuls(&text) => Err(OTHER_KIND),
        false if text.contains('\r') => Ok(text.replace("\r\n", "\n")),
        false => Ok(text),
        true => Err(OTHER_KIND),
    }
}

/// Prepares a picture for a model. It is always decoded, because a picture that a provider refuses
/// would spoil every later request.
fn picture(bytes: &[u8], format: ImageFormat) -> ImageResult<Image> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height) = (Some(20_000), Some(20_000));
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;

    let upright = orientation == image::metadata::Orientation::NoTransforms;
    let small = picture.width().max(picture.height()) <= MAX_SIDE_PIXELS;
    if small && upright && bytes.len() <= MAX_UNSCALED_BYTES && format != ImageFormat::Gif {
        let media_type = format.to_mime_type().into();
        return Ok(Image { media_type, base64: BASE64_STANDARD.encode(bytes) });
    }
    if !small {
        picture = picture.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
    }
    picture.apply_orientation(orientation);
    // JPEG has no transparency, and black text on a transparent background would turn all black.
    let mut white =
        image::RgbaImage::from_pixel(picture.width(), picture.height(), image::Rgba([255; 4]));
    image::imageops::overlay(&mut white, &picture, 0, 0);
    let mut jpeg = Vec::new();
    image::codecs::jpeg::JpegEncoder::new_with_quality(&mut jpeg, 88)
        .encode_image(&DynamicImage::from(white).into_rgb8())?;
    Ok(Image { media_type: "image/jpeg".into(), base64: BASE64_STANDARD.encode(jpeg) })
}
