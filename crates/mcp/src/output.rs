//! Turns an MCP result into text and images that a model can read.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};
use teamhand_text::one_line;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// The size limit of an image, in base64, which is how the strictest provider counts.
const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_IMAGES: usize = 4;

pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
}

/// An image of a type and size that every model provider accepts.
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Output {
    /// A failure that the model is to read.
    pub fn error(text: String) -> Self {
        Self { text, images: Vec::new(), is_error: true }
    }

    /// Converts a result, and removes `token` from it. None if it answers no request that we make.
    pub(crate) fn from_result(result: ServerResult, token: Option<&str>) -> Option<Self> {
        let mut parts = Parts::default();
        match result {
            ServerResult::CallToolResult(result) => parts.add_call(result),
            ServerResult::ReadResourceResult(result) => {
                result.contents.into_iter().for_each(|it| parts.add_resource(it))
            }
            ServerResult::ListResourcesResult(page) => {
                let resources = page.resources.into_iter();
                let lines = resources.map(|it| entry(it.uri, it.name, it.description));
                parts.texts = lines.chain(page.next_cursor.map(next_page_note)).collect();
            }
            ServerResult::ListResourceTemplatesResult(page) => {
                let templates = page.resource_templates.into_iter();
                let lines = templates.map(|it| entry(it.uri_template, it.name, it.description));
                parts.texts = lines.chain(page.next_cursor.map(next_page_note)).collect();
            }
            // rmcp reads a result without content as one of these.
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {}
            _ => return None,
        }
        let text = without_token(&parts.texts.join("\n"), token);
        Some(Self { text, images: parts.images, is_error: parts.is_error })
    }
}

/// Masks the bearer token, which a server may echo and no prompt, journal or log may hold.
pub fn without_token(text: &str, token: Option<&str>) -> String {
    let token = token.filter(|token| token.len() >= 8);
    token.map_or_else(|| text.to_owned(), |token| text.replace(token, "[secret]"))
}

#[derive(Default)]
struct Parts {
    texts: Vec<String>,
    images: Vec<Image>,
    is_error: bool,
}

impl Parts {
    fn add_call(&mut self, result: CallToolResult) {
        for block in result.content {
            match block {
                ContentBlock::Text(text) => self.texts.push(text.text),
                ContentBlock::Image(image) => self.add_image(image.mime_type, image.data),
                ContentBlock::ResourceLink(link) => {
                    self.texts.push(format!("{}: {}", link.name, link.uri))
                }
                ContentBlock::Resource(embedded) => self.add_resource(embedded.resource),
                _ => self.texts.push("[content that is neither text nor an image]".into()),
            }
        }
        // Servers should repeat structured content as text, and the model needs only one copy.
        if self.texts.iter().all(String::is_empty) {
            self.texts = result.structured_content.iter().map(ToString::to_string).collect();
        }
        self.is_error = result.is_error == Some(true);
    }

    fn add_image(&mut self, media_type: String, base64: String) {
        let fits = base64.len() <= MAX_IMAGE_BYTES && self.images.len() < MAX_IMAGES;
        if fits && IMAGE_TYPES.contains(&media_type.as_str()) {
            self.images.push(Image { media_type, base64 });
        } else {
            self.texts.push("[an image that is too large or of an unknown type]".into());
        }
    }

    fn add_resource(&mut self, contents: ResourceContents) {
        match contents {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                self.texts.push(format!("{uri}\n{text}"))
            }
            ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                if kind.starts_with("image/") =>
            {
                self.add_image(kind, blob)
            }
            _ => self.texts.push("[a binary resource]".into()),
        }
    }
}

/// One line of a list of resources or of their templates.
fn entry(uri: String, name: String, description: Option<String>) -> String {
    format!("{uri} {}", one_line(&format!("({name}) {}", description.unwrap_or_default()), 300))
}

fn next_page_note(cursor: String) -> String {
    format!("There are more. The next cursor is {cursor:?}.")
}
