//! Pieces of a request that the formats write alike.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use teamhand_text::digest;

use crate::{CallId, Endpoint, Image};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Serialize)]
pub struct WireMessage<T> {
    pub role: &'static str,
    pub content: T,
}

/// The `cache_control` value for prompt caching. All markers get the configured lifetime, since
/// providers refuse a longer one after a shorter.
pub fn cache_marker(endpoint: &Endpoint) -> Value {
    let configured = endpoint.extra_body.get("cache_control").cloned();
    configured.unwrap_or_else(|| json!({ "type": "ephemeral" }))
}

/// The system text as a content part with a cache marker, which lets every conversation share the
/// cached tools and system text.
#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
pub struct CachedText<'a> {
    pub text: &'a str,
    pub cache_control: Value,
}

/// The call's id in a form that every provider accepts, whichever one issued it.
pub fn call_id(id: &CallId) -> Cow<'_, str> {
    match id.is_portable() {
        true => id.as_str().into(),
        false => format!("call_{}", digest([id.as_str()])).into(),
    }
}

/// A message's text and the images that the model can see. A note in the text counts the others.
pub fn visible_content<'a>(
    text: &'a str,
    all: &'a [Image],
    vision: bool,
) -> (Cow<'a, str>, Vec<&'a Image>) {
    let seen = |image: &&Image| vision && IMAGE_TYPES.contains(&image.media_type.as_str());
    let images: Vec<&Image> = all.iter().filter(seen).collect();
    let text = match all.len() - images.len() {
        0 => Cow::from(text),
        1 => format!("{text}\n[An image is left out: you cannot see it.]").into(),
        n => format!("{text}\n[{n} images are left out: you cannot see them.]").into(),
    };
    (text, images)
}

/// Serializes an image as a `data:` URL without copying it.
pub struct DataUrl<'a>(pub &'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.media_type, self.0.base64))
    }
}
