//! What an approval request keeps of its call: the exact arguments, and what puts them in words.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use itertools::Itertools;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use teamhand_text::one_line;

use super::entries::ValueWriter;
use crate::{
    domain::in_words,
    text::{pattern, with_invisible_escaped},
};

const MAX_SUMMARY_CHARS: usize = 150;
const MAX_SUMMARY_VALUE_CHARS: usize = 60;
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([\w.-]+)\}"));

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallDetails {
    pub tool: String,
    /// What the tool does, in a few words.
    pub title: String,
    /// Its rule's `summary`, with the arguments' names in braces.
    pub summary: Option<String>,
    /// What else there is to say of its effect.
    pub about: String,
    /// The arguments that `about` puts in words.
    pub previewed: Vec<String>,
    pub is_destructive: bool,
    pub arguments: String,
    /// The arguments as plain text, if the tool can render them.
    pub readable: Option<String>,
    /// The names of the people and rooms in the arguments, by how those write them.
    pub names: BTreeMap<String, String>,
    pub change: Option<TextChange>,
    /// The JSON Schema that labels the arguments, and that edited ones must match.
    pub schema: Value,
    /// Identifies duplicates: calls that would do the same thing have the same signature.
    pub signature: String,
    /// The name of the policy rule that applies to it.
    pub rule: String,
}

/// How an argument differs from the text that it would replace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextChange {
    pub argument: String,
    pub diff: String,
    /// The diff has every line of the new text.
    pub is_whole: bool,
}

impl TextChange {
    /// Compares the texts, and keeps `context` unchanged lines around each change.
    pub fn new(argument: &str, old: &str, new: &str, context: usize) -> Self {
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
        let mut groups = diff.grouped_ops(context);
        if groups.is_empty() {
            groups.push(diff.ops().to_vec());
        }
        let mut new_lines = 0;
        let mut hunks = groups.iter().map(|group| {
            let mut lines = group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
                new_lines += usize::from(change.tag() != ChangeTag::Delete);
                format!("{} {}", change.tag(), change.value().trim_end_matches(['\r', '\n']))
            });
            lines.join("\n")
        });
        let text = hunks.join("\n…\n");
        Self {
            argument: argument.into(),
            diff: text,
            is_whole: new_lines == diff.new_slices().len(),
        }
    }
}

/// A title for a tool of which only the name is known.
pub fn title_from_name(tool: &str) -> String {
    let own = crate::text::translation(&format!("tool.{tool}"));
    own.unwrap_or_else(|| in_words(tool.split_once("__").map_or(tool, |(_, bare)| bare)))
}

impl CallDetails {
    pub fn parsed_arguments(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }

    pub fn title(&self) -> String {
        if self.title.is_empty() {
            title_from_name(&self.tool)
        } else {
            with_invisible_escaped(&self.title)
        }
    }

    /// One line that says what will happen.
    pub fn summary(&self) -> String {
        let Some(summary) = &self.summary else { return self.title() };
        let arguments = self.parsed_arguments();
        let fill = |found: &Captures<'_>| {
            one_line(&self.value_in_words(&arguments, &found[1]), MAX_SUMMARY_VALUE_CHARS)
        };
        one_line(&PLACEHOLDER.replace_all(summary, fill), MAX_SUMMARY_CHARS)
    }

    /// Whether the summary has all of this argument's value.
    pub(super) fn is_in_summary(&self, argument: &str) -> bool {
        let is_named =
            self.summary.as_ref().is_some_and(|it| it.contains(&format!("{{{argument}}}")));
        let arguments = self.parsed_arguments();
        is_named
            && !(arguments[argument].is_array() || arguments[argument].is_object())
            && self.summary().contains(&self.value_in_words(&arguments, argument))
    }

    fn value_in_words(&self, arguments: &Value, path: &str) -> String {
        let writer = ValueWriter(self);
        let (mut value, mut schema) = (arguments, writer.schema_of(&self.schema));
        for name in path.split('.') {
            (value, schema) = (&value[name], writer.schema_of(&schema["properties"][name]));
        }
        match if value.is_null() { &schema["default"] } else { value } {
            Value::Array(items) => items.iter().map(|it| writer.scalar(it, &schema)).join(", "),
            value => writer.scalar(value, &schema),
        }
    }
}
