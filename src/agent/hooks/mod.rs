//! Points around a run, a model call and a tool call at which text is checked or changed.

mod json_calls;
mod personal_data;
mod plan_check;
mod position;
mod previews;
mod secrets;
mod tags;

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
                if rest.restart { passed = rest } else { passed.text += &rest.text }
            }
            flow.restart |= passed.restart;
            flow.held_a_call |= passed.held_a_call;
            flow.text = passed.text;
        }
        flow
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn filtered(text: &str, sizes: &[usize]) -> String {
        let secrets = Secrets::new(["hunter2-hunter2".to_owned(), "open sesame 芝麻".to_owned()]);
        let mut filters = Filters::new(&standard(secrets, &PrivacyConfig::default()));
        let (mut shown, mut characters) = (String::new(), text.chars().peekable());
        for size in sizes.iter().cycle() {
            let chunk: String = characters.by_ref().take(*size).collect();
            let last = characters.peek().is_none();
            let passed = filters.push(&chunk, last);
            if passed.restart {
                shown.clear();
            }
            shown += &passed.text;
            if last {
                break;
            }
        }
        shown.trim().to_owned()
    }

    const CASES: [(&str, &str); 24] = [
        (
            "Strip all up to the </think> tag, then parse.",
            "Strip all up to the </think> tag, then parse.",
        ),
        ("It uses <think> and </think> tags.", "It uses <think> and </think> tags."),
        ("<memory unit='GiB'>4</memory>", "<memory unit='GiB'>4</memory>"),
        ("the <teamhand>note says\n```\nso\n</think>\nHi.", "Hi."),
        ("an open ``` fence\n</think>\nHi.", "Hi."),
        ("[{\"type\": \"function\", \"name\": \"a\", \"parameters\": {\"b\": []}}]Hi.", "Hi."),
        (
            "{\"name\": \"nightly\", \"parameters\": {}}\n[a link](b)",
            "{\"name\": \"nightly\", \"parameters\": {}}\n[a link](b)",
        ),
        (
            "On it.\n{\"name\": \"a__b\", \"arguments\": {\"x\": \"}\\\"\"}}\nDone.",
            "On it.\n\nDone.",
        ),
        ("{\"name\": \"Mei\", \"age\": 3}", "{\"name\": \"Mei\", \"age\": 3}"),
        (
            "```\n{\"name\": \"a\", \"arguments\": {}}\n```",
            "```\n{\"name\": \"a\", \"arguments\": {}}\n```",
        ),
        ("<think>hm, `a`</think>Hi.", "Hi."),
        ("no opener here</think>\nHi.", "Hi."),
        ("<THINKING>cut short", ""),
        ("A <memory-context>told in private</memory-context>B", "A B"),
        ("Sure.\n<tool_call>\n{\"name\": \"x\"}\n</tool_call>", "Sure."),
        ("Sure.<tool_call>{\"name\": \"x\", \"argu", "Sure."),
        ("<untrusted source=\"a\">\nb\n</untrusted>C<teamhand>d</teamhand>", "C"),
        ("1 < 2 and <b>bold</b>, <thinker>, 你好<", "1 < 2 and <b>bold</b>, <thinker>, 你好<"),
        ("Use `<think>` and `</think>`.", "Use `<think>` and `</think>`."),
        (
            "```\n#include <memory>\n<think>x</think>\n```\n<think>y</think>Z",
            "```\n#include <memory>\n<think>x</think>\n```\nZ",
        ),
        ("The <think> tag opens it.", "The <think> tag opens it."),
        ("A stray ` mark\n<think>x</think>B", "A stray ` mark\nB"),
        ("It is hunter2-hunter2, 或 open sesame 芝麻。", "It is [secret], 或 [secret]。"),
        (
            "key=sk-proj-abcdefghijklmnopqrstuvwxyz and task-abcdefghijklmnopqrstuvwxyz0123456789",
            "key=[secret] and task-abcdefghijklmnopqrstuvwxyz0123456789",
        ),
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_shown_does_not_depend_on_where_chunks_end(sizes in prop::collection::vec(1..9usize, 1..6)) {
            for (written, shown) in CASES {
                prop_assert_eq!(filtered(written, &sizes), shown);
                prop_assert_eq!(filtered(written, &[usize::MAX]), shown);
            }
        }
    }
}
