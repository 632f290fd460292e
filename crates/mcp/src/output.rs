//! An MCP result, as a model can read it.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, ServerResult};

use crate::{
    model::Image,
    text::one_line,
    tools::{Output, ToolError},
};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// In base64, which is how the strictest provider counts.
const LARGEST_IMAGE: usize = 5_000_000;
const MOST_IMAGES: usize = 4;

pub fn output(result: ServerResult, token: Option<&str>) -> Result<Output, ToolError> {
    let mut parts = Parts::default();
    match result {
        ServerResult::CallToolResult(result) => parts.call(result),
        ServerResult::ReadResourceResult(result) => {
            result.contents.into_iter().for_each(|it| parts.resource(it))
        }
        ServerResult::ListResourcesResult(page) => {
            let entries = page.resources.into_iter().map(|it| (it.uri, it.name, it.description));
            parts.page(entries, page.next_cursor);
        }
        ServerResult::ListResourceTemplatesResult(page) => {
            let entries = page
                .resource_templates
                .into_iter()
                .map(|it| (it.uri_template, it.name, it.description));
            parts.page(entries, page.next_cursor);
        }
        // rmcp reads a result without content as one of these.
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {}
        _ => return Err(ToolError::CutOff("The server gave no usable answer.".into())),
    }
    let text = without_token(&parts.texts.join("\n"), token);
    Ok(Output { images: parts.images, is_error: parts.is_error, ..Output::text(text) })
}

/// A server may echo the person's token, which no prompt, journal or log may hold.
pub fn without_token(text: &str, token: Option<&str>) -> String {
    let token = token.filter(|token| token.len() >= 8);
    token.map_or_else(|| text.to_owned(), |token| text.replace(token, "[secret]"))
}

pub fn failure(message: String) -> Output {
    Output { is_error: true, ..Output::text(message) }
}

#[derive(Default)]
struct Parts {
    texts: Vec<String>,
    images: Vec<Image>,
    is_error: bool,
}

impl Parts {
    fn call(&mut self, result: CallToolResult) {
        for block in result.content {
            match block {
                ContentBlock::Text(text) => self.texts.push(text.text),
                ContentBlock::Image(image) => self.image(image.mime_type, image.data),
                ContentBlock::ResourceLink(link) => {
                    self.texts.push(format!("{}: {}", link.name, link.uri))
                }
                ContentBlock::Resource(embedded) => self.resource(embedded.resource),
                _ => self.texts.push("[content that is neither text nor an image]".into()),
            }
        }
        // Servers are meant to repeat structured content as text, and the model needs only one copy.
        if self.texts.iter().all(String::is_empty) {
            self.texts = result.structured_content.iter().map(ToString::to_string).collect();
        }
        self.is_error = result.is_error == Some(true);
    }

    fn image(&mut self, media_type: String, base64: String) {
        if IMAGE_TYPES.contains(&media_type.as_str())
            && base64.len() <= LARGEST_IMAGE
            && self.images.len() < MOST_IMAGES
        {
            self.images.push(Image { media_type, base64 });
        } else {
            self.texts.push("[an image that is too large or of an unknown type]".into());
        }
    }

    fn resource(&mut self, contents: ResourceContents) {
        match contents {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                self.texts.push(format!("{uri}\n{text}"))
            }
            ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                if kind.starts_with("image/") =>
            {
                self.image(kind, blob)
            }
            _ => self.texts.push("[a binary resource]".into()),
        }
    }

    fn page(
        &mut self,
        entries: impl Iterator<Item = (String, String, Option<String>)>,
        next: Option<String>,
    ) {
        self.texts.extend(entries.map(|(uri, name, about)| {
            format!("{uri} {}", one_line(&format!("({name}) {}", about.unwrap_or_default()), 300))
        }));
        self.texts
            .extend(next.map(|cursor| format!("There are more. The next cursor is {cursor:?}.")));
    }
}
