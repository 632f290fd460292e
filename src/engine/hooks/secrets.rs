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
    held: String,
}

impl SecretFilter {
    fn release(&mut self, end: usize) -> FilteredText {
        let text = self.secrets.scrub(self.held.drain(..end).as_str()).into_owned();
        FilteredText { text, ..FilteredText::default() }
    }
}

impl TextFilter for SecretFilter {
    fn push(&mut self, chunk: &str) -> FilteredText {
        self.held += chunk;
        // Within one long word nothing new can settle, and looking again each time would be slow.
        let within_a_word = chunk.bytes().all(|byte| byte.is_ascii_graphic());
        self.release(if within_a_word { 0 } else { self.secrets.settled(&self.held) })
    }

    fn finish(&mut self) -> FilteredText {
        self.release(self.held.len())
    }
}
