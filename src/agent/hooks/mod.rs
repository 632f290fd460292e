//! Points around a run, a model call and a tool call at which text is checked or changed.

mod json_calls;
mod markup;
mod personal_data;
mod plan_check;
mod position;
mod previews;
mod secrets;
mod tags;
#[cfg(test)]
mod tests;

use teamhand_protocol::Progress;

use crate::{config::PrivacyConfig, model::ToolCall, session::Conversation, text::Secrets};

/// Whatever a hook changes is changed before the journal sees it.
pub trait Hook: Send + Sync {
    /// Gets what the person said, before the run that it starts or joins reads it.
    fn before_run(&self, _said: &mut String) {}

    /// May return a filter that the text of the reply passes through as it streams.
    fn before_model(&self) -> Option<Box<dyn Filter>> {
        None
    }

    fn after_model(&self, _calls: &mut [ToolCall]) {}

    /// May return something to show the person who waits.
    fn before_tool(&self, _call: &ToolCall) -> Option<Progress> {
        None
    }

    fn after_tool(&self, _result: &mut String) {}

    /// May send the answer back to the model, with what it should check. A run's answer is sent
    /// back once at most.
    fn after_run(&self, _conversation: &Conversation, _answer: &str) -> Option<String> {
        None
    }
}

/// Gives the same text in the end however its input is split.
pub trait Filter: Send {
    fn push(&mut self, chunk: &str) -> Filtered;

    /// Releases what it was holding back.
    fn finish(&mut self) -> Filtered;
}

#[derive(Debug, Default)]
pub struct Filtered {
    /// What was let through before turns out not to belong to the answer.
    pub restart: bool,
    /// A tool call that was written as text was taken out.
    pub held_a_call: bool,
    pub text: String,
}

pub fn standard(secrets: Secrets, privacy: &PrivacyConfig) -> Vec<Box<dyn Hook>> {
    let mut hooks: Vec<Box<dyn Hook>> = vec![
        Box::new(tags::InternalTags),
        Box::new(json_calls::JsonCalls),
        Box::new(secrets),
        Box::new(previews::Previews),
        Box::new(plan_check::PlanCheck),
    ];
    if privacy.mask_personal_data {
        hooks.push(Box::new(personal_data::PersonalData));
    }
    hooks
}

/// The hooks' filters, one after another.
pub struct Filters(Vec<Box<dyn Filter>>);

impl Filters {
    pub fn new(hooks: &[Box<dyn Hook>]) -> Self {
        Self(hooks.iter().filter_map(|hook| hook.before_model()).collect())
    }

    /// `last` says that no more text will come.
    pub fn push(&mut self, chunk: &str, last: bool) -> Filtered {
        let mut flow = Filtered { text: chunk.to_owned(), ..Filtered::default() };
        for filter in &mut self.0 {
            if flow.restart {
                filter.finish();
            }
            let mut passed = filter.push(&flow.text);
            if last {
                let rest = filter.finish();
                if rest.restart {
                    passed = rest;
                } else {
                    passed.text += &rest.text;
                    passed.held_a_call |= rest.held_a_call;
                }
            }
            flow.restart |= passed.restart;
            flow.held_a_call |= passed.held_a_call;
            flow.text = passed.text;
        }
        flow
    }
}
