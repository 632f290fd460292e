//! Reads the text and files of a message, or of the message that it quotes. The two formats differ
//! a little, and the second is undocumented.

use serde_json::Value;
use teamhand_protocol::Attachment;

use super::non_empty;

#[derive(Default)]
pub struct MessageContent {
    pub text: String,
    pub files: Vec<Attachment>,
}

impl MessageContent {
    pub fn read(kind: &str, content: &Value) -> Self {
        let mut said = Self::default();
        match content["richText"].as_array() {
            Some(items) => items.iter().for_each(|item| said.add("picture", item)),
            None => said.add(kind, content),
        }
        said.text = said.text.trim().to_owned();
        said
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }

    fn add(&mut self, kind: &str, item: &Value) {
        let words = [item, &item["text"], &item["content"], &item["recognition"]];
        if let Some(words) = words.into_iter().find_map(non_empty) {
            return self.text.push_str(words);
        }
        self.add_card_text(&item["cardContent"]);
        let Some(code) = non_empty(&item["downloadCode"]) else { return };
        let name = match (non_empty(&item["fileName"]), kind) {
            (Some(name), _) => name.to_owned(),
            (None, "picture") => format!("picture-{}", self.files.len() + 1),
            (None, "video") => format!("video.{}", non_empty(&item["videoType"]).unwrap_or("mp4")),
            (None, kind) => kind.to_owned(),
        };
        self.files.push(Attachment { name, size: None, handle: code.to_owned() });
    }

    /// Adds the text of a quoted card: a tree of elements, whose depth the JSON parser has bounded.
    fn add_card_text(&mut self, element: &Value) {
        if let Some(elements) = element.as_array() {
            return elements.iter().for_each(|element| self.add_card_text(element));
        }
        if let Some("TEXT" | "LINK") = element["elementType"].as_str() {
            self.text.extend([element["value"].as_str().unwrap_or_default(), "\n"]);
        }
        if let Some(children) = element.get("children") {
            self.add_card_text(children);
        }
    }
}
