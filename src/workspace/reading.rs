//! Reads a file as text or as a picture, by its content and not its name.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};

use crate::model::Image;

/// Providers scale anything larger down themselves, and charge for the upload all the same.
const LONGEST_SIDE: u32 = 1_568;
const LARGEST_AS_IT_IS: usize = 1024 * 1024;

pub enum Reading {
    Text(String),
    Picture(Image),
    Unreadable(Unreadable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// Text, but in neither UTF-8 nor UTF-16 with its mark.
    Encoding,
    Binary,
    /// Damaged, or of too many pixels.
    Picture,
}

pub async fn read(bytes: Vec<u8>) -> Reading {
    let reading = tokio::task::spawn_blocking(move || match image::guess_format(&bytes) {
        Ok(
            format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Gif | ImageFormat::WebP),
        ) => picture(&bytes, format)
            .map_or(Reading::Unreadable(Unreadable::Picture), Reading::Picture),
        _ => text(&bytes).map_or_else(Reading::Unreadable, Reading::Text),
    });
    reading.await.unwrap_or(Reading::Unreadable(Unreadable::Picture))
}

pub fn text(bytes: &[u8]) -> Result<String, Unreadable> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let zeros = text.bytes().filter(|byte| *byte == 0).count();
    match (malformed, zeros) {
        (true, 0) if !text.starts_with("%PDF") => Err(Unreadable::Encoding),
        // A log with a stray NUL is still text.
        (false, _) if zeros <= text.len() / 20 && !text.starts_with("%PDF") => {
            Ok(text.replace("\r\n", "\n"))
        }
        _ => Err(Unreadable::Binary),
    }
}

/// Always decodes it, because a picture that a provider refuses would spoil every later request.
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
    let small = picture.width().max(picture.height()) <= LONGEST_SIDE;
    if small && upright && bytes.len() <= LARGEST_AS_IT_IS && format != ImageFormat::Gif {
        return Ok(Image {
            media_type: format.to_mime_type().into(),
            base64: BASE64_STANDARD.encode(bytes),
        });
    }
    if !small {
        picture = picture.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    picture.apply_orientation(orientation);
    // JPEG has no transparency, and black text on a clear ground would turn all black.
    let mut white =
        image::RgbaImage::from_pixel(picture.width(), picture.height(), image::Rgba([255; 4]));
    image::imageops::overlay(&mut white, &picture, 0, 0);
    let mut jpeg = Vec::new();
    image::codecs::jpeg::JpegEncoder::new_with_quality(&mut jpeg, 88)
        .encode_image(&DynamicImage::from(white).into_rgb8())?;
    Ok(Image { media_type: "image/jpeg".into(), base64: BASE64_STANDARD.encode(jpeg) })
}
