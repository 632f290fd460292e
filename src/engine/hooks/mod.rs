//! Hooks that check or change text before and after a run and a model call, and after a tool call.

mod json_calls;
mod markup;
mod personal_data;
mod plan_check;
mod position;

mod secrets;
mod tags;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use teamhand_llm::ToolCall;

use crate::{domain::Conversation, text::Secrets};

/// A check or filter on a run's text. Its changes are made before the journal stores the text.
pub trait Hook: Send + Sync {
    /// May change the person's message, before the run that it starts or joins reads it.
    fn before_run(&self, _message: &mut String) {}

    /// May return a filter that the text of the reply passes through as it streams.
    fn before_model(&self) -> Option<Box<dyn TextFilter>> {
        None
    }

    fn after_model(&self, _calls: &mut [ToolCall]) {}

    fn after_tool(&self, _result: &mut String) {}

    /// May send the answer back to the model, with what it should check. A run's answer is sent
    /// back once at most.
    fn after_run(&self, _conversation: &Conversation, _answer: &str) -> Option<String> {
        None
    }
}

/// Filters streamed text. It gives the same text in the end however its input is split.
pub trait TextFilter: Send {
    /// Takes the next chunk. With `last`, it releases what it was holding back, and starts afresh.
    fn push(&mut self, chunk: &str, last: bool) -> FilteredText;
}

#[derive(Debug, Default)]
pub struct FilteredText {
    /// What was let through before turns out not to belong to the answer.
    pub restart: bool,
    /// A tool call that was written as text was taken out.
    pub removed_a_call: bool,
    pub text: String,
}

/// The hooks that every run passes through, in order.
pub struct Hooks(Vec<Box<dyn Hook>>);

impl Hooks {
    pub fn new(secrets: Secrets, privacy: &PrivacyConfig) -> Self {
        let mut hooks: Vec<Box<dyn Hook>> = vec![
            Box::new(tags::InternalTags),
            Box::new(json_calls::JsonCalls),
            Box::new(secrets),
            Box::new(plan_check::PlanCheck),
        ];
        if privacy.mask_personal_data {
            hooks.push(Box::new(personal_data::PersonalData));
        }
        Self(hooks)
    }

    pub fn before_run(&self, message: &mut String) {
        self.0.iter().for_each(|hook| hook.before_run(message));
    }

    /// The filters for one reply of a model.
    pub fn filters(&self) -> TextFilters {
        TextFilters(self.0.iter().filter_map(|hook| hook.before_model()).collect())
    }

    /// Passes a whole text of a model's through the filters.
    pub fn filter(&self, text: &str) -> String {
        self.filters().push(text, true).text
    }

    pub fn after_model(&self, calls: &mut [ToolCall]) {
        self.0.iter().for_each(|hook| hook.after_model(calls));
    }

    pub fn after_tool(&self, result: &mut String) {
        self.0.iter().for_each(|hook| hook.after_tool(result));
    }

    pub fn after_run(&self, conversation: &Conversation, answer: &str) -> Option<String> {
        self.0.iter().find_map(|hook| hook.after_run(conversation, answer))
    }
}

/// The hooks' filters, one after another.
pub struct TextFilters(Vec<Box<dyn TextFilter>>);

impl TextFilters {
    /// Passes a chunk through every filter. `last` says that no more text will come.
    pub fn push(&mut self, chunk: &str, last: bool) -> FilteredText {
        let mut flow = FilteredText { text: chunk.to_owned(), ..FilteredText::default() };
        for filter in &mut self.0 {
            if flow.restart {
                filter.push("", true);
            }
            let passed = filter.push(&flow.text, last);
            flow.restart |= passed.restart;
            flow.removed_a_call |= passed.removed_a_call;
            flow.text = passed.text;
        }
        flow
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivacyConfig {
    pub mask_personal_data: bool,
}
