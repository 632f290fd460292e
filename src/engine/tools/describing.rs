//! Describes a call for people: on its approval request, and while it runs.

use rust_i18n::t;
use serde_json::Value;
use teamhand_llm::ToolCall;
use teamhand_text::one_line;

use super::{Gate, JsonObject, Tool};
use crate::{
    domain::{Conversation, SHOWN_ARGUMENT, signature},
    engine::{
        approvals::{CallDetails, title_from_name},
        workspace::FileTree,
    },
    text::{plain_mentions, translation, with_invisible_escaped},
};

/// A description's first sentence serves as a title if it is no longer.
const MAX_TITLE_CHARS: usize = 80;
/// The arguments that say what a built-in tool is working on.
const SUBJECTS: [&str; 7] = ["path", "query", "url", "name", "skill", "room", "title"];

impl Gate {
    /// What the tool does, in a few words.
    pub fn title_of(&self, tool: &str) -> String {
        self.registry
            .get(tool)
            .map_or_else(|| title_from_name(tool), |it| it.title_for(&JsonObject::new()))
    }

    /// One line on a call that is starting.
    pub fn progress_line(&self, call: &ToolCall) -> String {
        if self.rule_summary(call).is_some() {
            return self.shown(call).summary();
        }
        let (tool, arguments) = (self.registry.get(&call.name), arguments_of(call));
        let title = tool.map_or_else(|| title_from_name(&call.name), |it| it.title_for(&arguments));
        let subject = match tool.is_some_and(|it| it.server.is_some()) {
            true => arguments.values().find(|it| it.is_string() || it.is_number()),
            false => SUBJECTS.iter().find_map(|name| arguments.get(*name)),
        };
        let subject = subject.map(crate::text::unquoted).unwrap_or_default();
        let subject =
            if subject.starts_with('/') { subject.rsplit('/').next() } else { Some(&*subject) };
        match one_line(&plain_mentions(subject.unwrap_or_default()), 60) {
            subject if subject.is_empty() || subject == "workspace" => title,
            subject => t!("approval.labelled", label = title, value = subject).into(),
        }
    }

    /// The call's details for an approval request, with what it would do.
    pub fn approval_details(&self, call: &ToolCall, conversation: &Conversation) -> CallDetails {
        let (mut details, arguments) = (self.shown(call), arguments_of(call));
        let Some(tool) = self.registry.get(&call.name) else { return details };
        if let Some(preview) = tool.handler.preview_effect(&arguments, conversation) {
            details.about = preview;
            details.previewed =
                tool.handler.previewed_arguments().iter().map(|it| (*it).into()).collect();
        } else if !tool.properties.asks && self.may_leak(tool, &arguments, conversation) {
            details.about = t!("approval.made_up_address").into();
        }
        details
    }

    /// The argument with which the call would replace a text, and that text.
    pub async fn replaced_text(
        &self,
        call: &CallDetails,
        tree: &FileTree<'_>,
    ) -> Option<(&'static str, String)> {
        let arguments = serde_json::from_str(&call.arguments).ok()?;
        self.registry.get(&call.tool)?.handler.replaced_text(&arguments, tree).await
    }

    /// The call's details for a card.
    pub fn shown(&self, call: &ToolCall) -> CallDetails {
        let bare = CallDetails {
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            signature: signature(call),
            rule: self.rule_name(call),
            ..CallDetails::default()
        };
        let Some(tool) = self.registry.get(&call.name) else { return bare };
        let arguments = arguments_of(call);
        let readable = match tool.handler.needs_own_click(&arguments) {
            true => {
                arguments.get(SHOWN_ARGUMENT).and_then(Value::as_str).map(with_invisible_escaped)
            }
            false => tool.handler.readable(&arguments.clone().into()),
        };
        let title = tool.title_for(&arguments);
        // A built-in tool's description is written for the model.
        let about = tool.server.is_some().then(|| one_line(tool.first_sentence(), 150));
        CallDetails {
            about: about
                .filter(|it| !it.eq_ignore_ascii_case(&title) && tool.title.is_none())
                .unwrap_or_default(),
            summary: self.rule_summary(call),
            is_destructive: tool.properties.is_destructive,
            schema: tool.schema_with_titles(),
            title,
            readable,
            ..bare
        }
    }

    fn rule_summary(&self, call: &ToolCall) -> Option<String> {
        self.rules(call).into_iter().find_map(|(_, rule)| rule.summary.clone())
    }
}

impl Tool {
    fn title_for(&self, arguments: &JsonObject) -> String {
        let (name, action) = (self.name(), arguments.get("action").and_then(Value::as_str));
        let own = || {
            let for_action = action.and_then(|it| translation(&format!("tool.{name}_{it}")));
            for_action.or_else(|| translation(&format!("tool.{name}")))
        };
        let described = || {
            Some(self.first_sentence().into())
                .filter(|it: &String| it.chars().count() <= MAX_TITLE_CHARS)
        };
        let title = self.title.clone().or_else(own).or_else(described);
        let title = title.map(|it| one_line(&it, MAX_TITLE_CHARS)).filter(|it| !it.is_empty());
        title.unwrap_or_else(|| title_from_name(name))
    }

    fn first_sentence(&self) -> &str {
        let line = self.spec.description.trim().lines().next().unwrap_or_default();
        line.split(". ")
            .flat_map(|it| it.split('。'))
            .next()
            .unwrap_or_default()
            .trim_end_matches('.')
    }

    /// A built-in tool's titles are not in its schema, where they would cost tokens.
    fn schema_with_titles(&self) -> Value {
        let mut schema = self.spec.parameters.clone();
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in properties.filter(|_| self.server.is_none()).into_iter().flatten() {
            if let Some((title, property)) =
                translation(&format!("argument.{name}")).zip(property.as_object_mut())
            {
                property.insert("title".into(), title.into());
            }
        }
        schema
    }
}

fn arguments_of(call: &ToolCall) -> JsonObject {
    serde_json::from_str(&call.arguments).unwrap_or_default()
}
