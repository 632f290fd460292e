//! Puts a call's arguments in words, as labelled values. No value is left out or cut.

use heck::ToSnakeCase;
use itertools::Itertools;
use rust_i18n::t;
use serde_json::{Map, Value};
use teamhand_protocol::{Mention, Row};

use super::{CallDetails, TextChange};
use crate::{
    domain::{label_of, resolved, title_of_value},
    text::with_invisible_escaped,
};

const MAX_LINE_CHARS: usize = 600;
const MAX_LIST_ITEM_CHARS: usize = 40;
/// What follows `old_` and `new_` in the names of two arguments that are shown as a diff.
const DIFF_SUFFIXES: [&str; 4] = ["text", "string", "str", "content"];

/// One thing that a card says of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// It is empty for a remark.
    pub label: String,
    pub text: String,
    pub form: EntryForm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryForm {
    Line,
    /// It is shown character for character, below its label.
    Block,
    /// It is only in the file that comes with the card.
    Attached,
}

impl Entry {
    pub fn remark(text: impl Into<String>) -> Self {
        Self { label: String::new(), text: text.into(), form: EntryForm::Line }
    }

    fn block(label: &str, text: String) -> Self {
        Self { label: label.into(), text, form: EntryForm::Block }
    }

    /// A line, unless that would hide spaces, or show a mention under a name that nobody checked.
    fn value(label: &str, text: String) -> Self {
        let is_line = text.trim() == text
            && !text.contains(['\n', '\t'])
            && text.chars().count() <= MAX_LINE_CHARS
            && Mention::find_all(&text).next().is_none();
        Self {
            label: label.into(),
            text,
            form: if is_line { EntryForm::Line } else { EntryForm::Block },
        }
    }
}

/// Writes the values of one call.
pub struct ValueWriter<'c>(pub &'c CallDetails);

impl ValueWriter<'_> {
    /// The entries for all arguments, except those that `is_shown` elsewhere.
    pub fn entries(&self, is_shown: impl Fn(&str) -> bool) -> Vec<Entry> {
        let call = self.0;
        if let Some(readable) = &call.readable {
            return vec![Entry::block("", readable.clone())];
        }
        let mut arguments = call.parsed_arguments().as_object().cloned().unwrap_or_default();
        arguments.retain(|name, _| !is_shown(name) && !call.previewed.contains(name));
        let replacing =
            call.change.as_ref().and_then(|it| Some((it, arguments.shift_remove(&it.argument)?)));
        let (mut entries, schema) = (Vec::new(), self.schema_of(&call.schema));
        self.add_fields(&mut entries, "", &arguments, &schema);
        if let Some((TextChange { argument, diff, is_whole }, new)) = replacing {
            entries.push(Entry::block(&t!("approval.changes"), with_invisible_escaped(diff)));
            let label = label_of(argument, &schema["properties"][argument]);
            let whole =
                Entry { label, text: self.scalar(&new, &Value::Null), form: EntryForm::Attached };
            entries.extend((!is_whole).then_some(whole));
        }
        entries
    }

    pub fn schema_of(&self, part: &Value) -> Value {
        resolved(&self.0.schema, part)
    }

    /// A value as one text. An object or a list, which has entries of its own, is only counted.
    pub fn scalar(&self, value: &Value, schema: &Value) -> String {
        let text = match value {
            _ if is_empty(value) => return t!("approval.empty").into(),
            Value::Bool(is_true) => {
                return t!(if *is_true { "form.yes" } else { "form.no" }).into();
            }
            Value::Array(items) => return t!("approval.items", count = items.len()).into(),
            Value::Object(fields) => return t!("approval.items", count = fields.len()).into(),
            value => crate::text::unquoted(value),
        };
        // An untitled choice comes back as itself, and may have been cut.
        let title =
            title_of_value(schema, value).filter(|_| text.chars().count() < MAX_LIST_ITEM_CHARS);
        with_invisible_escaped(
            &title.unwrap_or_else(|| self.with_names(text)).replace("\r\n", "\n"),
        )
    }

    fn with_names(&self, text: String) -> String {
        let names = &self.0.names;
        if let Some(name) = names.get(&text) {
            return name.clone();
        }
        let is_built_in = !self.0.tool.contains("__");
        if let Some(file) = text
            .strip_prefix("/workspace/")
            .filter(|it| is_built_in && !it.contains(char::is_whitespace))
        {
            return file.into();
        }
        let mentions = names.iter().filter(|(written, _)| written.starts_with('<'));
        mentions.fold(text, |text, (written, name)| text.replace(written, name))
    }

    fn add_fields(
        &self,
        entries: &mut Vec<Entry>,
        parent: &str,
        fields: &Map<String, Value>,
        schema: &Value,
    ) {
        let under = |label: &str| {
            if parent.is_empty() { label.to_owned() } else { format!("{parent} › {label}") }
        };
        let replacement = replacement_in(fields);
        for (name, value) in fields {
            match &replacement {
                Some(([old, _], _)) if name == *old => {}
                Some(([_, new], diff)) if name == *new => entries.push(Entry::block(
                    &under(&t!("approval.changes")),
                    with_invisible_escaped(diff),
                )),
                _ => {
                    let (label, schema) = self.property(schema, name);
                    self.add_value(entries, &under(&label), value, &schema);
                }
            }
        }
    }

    /// A property's label and schema. The title of a type that it refers to is not its own.
    fn property(&self, object: &Value, name: &str) -> (String, Value) {
        let property = &object["properties"][name];
        let label = with_invisible_escaped(&label_of(name, property)).replace('\n', "\\n");
        (
            if label.trim().is_empty() { format!("{name:?}") } else { label },
            self.schema_of(property),
        )
    }

    fn add_value(&self, entries: &mut Vec<Entry>, label: &str, value: &Value, schema: &Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                self.add_fields(entries, label, fields, schema)
            }
            Value::Array(items) if !items.is_empty() => {
                let schema = self.schema_of(&schema["items"]);
                match self
                    .as_list(label, items, &schema)
                    .or_else(|| self.as_table(label, items, &schema))
                {
                    Some(entry) => entries.push(entry),
                    None if items.len() == 1 => self.add_value(entries, label, &items[0], &schema),
                    None => (1..).zip(items).for_each(|(number, item)| {
                        self.add_value(entries, &format!("{label} {number}"), item, &schema)
                    }),
                }
            }
            value => entries.push(Entry::value(label, self.scalar(value, schema))),
        }
    }

    /// A short value that cannot be mistaken for two, where `separator` stands between values.
    fn cell(&self, value: &Value, schema: &Value, separator: char) -> Option<String> {
        let is_scalar = is_empty(value) || !(value.is_array() || value.is_object());
        let cell = Entry::value("", self.scalar(value, schema));
        let is_short =
            cell.form == EntryForm::Line && cell.text.chars().count() <= MAX_LIST_ITEM_CHARS;
        (is_scalar && is_short && !cell.text.contains(separator)).then_some(cell.text)
    }

    fn as_list(&self, label: &str, items: &[Value], schema: &Value) -> Option<Entry> {
        let cells: Option<Vec<_>> = items.iter().map(|item| self.cell(item, schema, ',')).collect();
        Some(Entry::value(label, cells?.join(", ")))
    }

    fn as_table(&self, label: &str, items: &[Value], schema: &Value) -> Option<Entry> {
        let records: Vec<_> = items.iter().map(Value::as_object).collect::<Option<_>>()?;
        if records.len() < 2
            || records.iter().any(|it| it.is_empty() || replacement_in(it).is_some())
        {
            return None;
        }
        let names = Vec::from_iter(records.iter().flat_map(|it| it.keys()).unique());
        let (header, schemas): (Vec<_>, Vec<_>) =
            names.iter().map(|name| self.property(schema, name)).unzip();
        let row = |record: &&Map<String, Value>| -> Option<Vec<String>> {
            let cell = |(name, schema)| {
                record.get(name).map_or(Some(String::new()), |it| self.cell(it, schema, '|'))
            };
            names.iter().copied().zip(&schemas).map(cell).collect()
        };
        let rows: Vec<_> = records.iter().map(row).collect::<Option<_>>()?;
        Some(Entry::block(label, Row::table(&header, &rows)?.plain()))
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// The names of an old and a new text among the fields, with a diff that has all lines of both.
fn replacement_in(fields: &Map<String, Value>) -> Option<([&String; 2], String)> {
    let text = |wanted: String| {
        fields.iter().find_map(|(name, value)| {
            Some((name, value.as_str()?)).filter(|_| name.to_snake_case() == wanted)
        })
    };
    let pair = |suffix: &&str| text(format!("old_{suffix}")).zip(text(format!("new_{suffix}")));
    let ((old_name, old), (new_name, new)) = DIFF_SUFFIXES.iter().find_map(pair)?;
    Some(([old_name, new_name], TextChange::new(new_name, old, new, old.len()).diff))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_value_is_shown_in_words() {
        let schema = json!({
            "properties": {
                "qty": {"title": "How many"},
                "speed": {"oneOf": [{"const": "s1", "title": "Overnight"}]},
                "ship_to": {"$ref": "#/$defs/Address"},
            },
            "$defs": {"Address": {"title": "AddressModel", "properties": {"zip": {"title": "Postcode"}}}},
        });
        let names = [("U0LEAD", "@Lead"), ("<@slack:U0LEAD>", "@Lead")];
        let line = |label: &str, text: &str| Entry { label: label.into(), ..Entry::remark(text) };
        let block = |label, text: &str| Entry::block(label, text.into());
        for (arguments, wanted) in [
            (
                json!({"qty": 5, "speed": "s1"}),
                vec![line("How many", "5"), line("Speed", "Overnight")],
            ),
            (
                json!({"isUrgent": true, "note": ""}),
                vec![line("Is urgent", "Yes"), line("Note", "(empty)")],
            ),
            (json!({"ship_to": {"zip": "10115"}}), vec![line("Ship to › Postcode", "10115")]),
            (json!({"to": ["U0LEAD", "b"]}), vec![line("To", "@Lead, b")]),
            (json!({"to": ["a, b", "c"]}), vec![line("To 1", "a, b"), line("To 2", "c")]),
            (json!({"text": "Hi <@slack:U0LEAD>"}), vec![line("Text", "Hi @Lead")]),
            (
                json!({"text": "<@slack:U0LEAD|secret>"}),
                vec![block("Text", "<@slack:U0LEAD|secret>")],
            ),
            (json!({"text": "a\u{202e}b"}), vec![line("Text", "a\\u{202e}b")]),
            (json!({"text": "a\nTo: b"}), vec![block("Text", "a\nTo: b")]),
            (json!({"_shown": "a", "_to": "b"}), vec![line("Shown", "a"), line("To", "b")]),
            (
                json!({"lines": [{"item": "螺栓", "count": 5}, {"item": "washers"}]}),
                vec![block("Lines", "Item    | Count\n螺栓    | 5\nwashers |")],
            ),
            (
                json!({"oldText": "a\nb\n", "newText": "a\nc\n"}),
                vec![block(&t!("approval.changes"), "  a\n- b\n+ c")],
            ),
        ] {
            let call = CallDetails {
                tool: "shop__order".into(),
                arguments: arguments.to_string(),
                schema: schema.clone(),
                names: names.into_iter().map(|(id, name)| (id.into(), name.into())).collect(),
                ..CallDetails::default()
            };
            assert_eq!(ValueWriter(&call).entries(|_| false), wanted, "{arguments}");
        }
    }
}
