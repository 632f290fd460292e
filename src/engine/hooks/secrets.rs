//! Scrubs secrets from what people say, what models write and what tools return.

use teamhand_llm::ToolCall;

use super::{FilteredText, Hook, TextFilter};
use crate::text::Secrets;

impl Hook for Secrets {
    fn before_run(&self, message: &mut String) {
        *message = self.scrub(message).into_owned();
    }

    fn before_model(&self) -> Option<Box<dyn TextFilter>> {
        Some(Box::new(SecretFilter { secrets: self.clone(), held: String::new() }))
    }

    fn after_model(&self, calls: &mut [ToolCall]) {
        for call in calls {
            call.arguments = self.scrub(&call.arguments).into_owned();
        }
    }

    fn after_tool(&self, result: &mut String) {
        *result = self.scrub(result).into_owned();
    }
}

struct SecretFilter {
    secrets: Secrets,
    /// Text that is held back, since it may be the start of a secret.
    held: String,
}

impl TextFilter for SecretFilter {
    fn push(&mut self, chunk: &str, last: bool) -> FilteredText {
        self.held += chunk;
        let end = match last {
            true => self.held.len(),
            // Within one long word nothing new is safe, and looking again each time would be slow.
            false if chunk.bytes().all(|byte| byte.is_ascii_graphic()) => 0,
            false => self.secrets.safe_prefix_len(&self.held),
        };
        let text = self.secrets.scrub(self.held.drain(..end).as_str()).into_owned();
        FilteredText { text, ..FilteredText::default() }
    }
}
