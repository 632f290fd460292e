//! An MCP result, as a model can read it.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::{model::Image, tools::Output};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// In base64, which is how the strictest provider counts.
const LARGEST_IMAGE: usize = 5_000_000;
const MOST_IMAGES: usize = 4;

pub fn output(result: CallToolResult) -> Output {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(text) => texts.push(text.text),
            ContentBlock::Image(image)
                if IMAGE_TYPES.contains(&image.mime_type.as_str())
                    && image.data.len() <= LARGEST_IMAGE
                    && images.len() < MOST_IMAGES =>
            {
                images.push(Image { media_type: image.mime_type, base64: image.data });
            }
            ContentBlock::Image(_) => {
                texts.push("[an image that is too large or of an unknown type]".into())
            }
            ContentBlock::ResourceLink(link) => texts.push(format!("{}: {}", link.name, link.uri)),
            ContentBlock::Resource(embedded) => texts.push(match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("{uri}\n{text}")
                }
                _ => "[a binary resource]".into(),
            }),
            _ => texts.push("[content that is neither text nor an image]".into()),
        }
    }
    // Servers are meant to repeat structured content as text, and the model needs only one copy.
    if texts.iter().all(String::is_empty) {
        texts = result.structured_content.iter().map(ToString::to_string).collect();
    }
    Output {
        text: texts.join("\n"),
        images,
        is_error: result.is_error == Some(true),
        effects: Vec::new(),
    }
}
