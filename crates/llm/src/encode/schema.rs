//! Rewrites a tool's JSON Schema into what a provider accepts. The result only guides the model:
//! calls are still checked against the schema as its author wrote it.

use serde::Deserialize;
use serde_json::{Map, Value, json};

/// How many references are inlined. They can multiply a small schema many times over.
const MAX_EXPANSIONS: usize = 200;
const MAX_NESTED_REFERENCES: usize = 8;
const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

type Schema = Map<String, Value>;

/// Which subset of JSON Schema a provider accepts. All but `Standard` also get a schema without
/// references, `const` or type lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SchemaStyle {
    #[default]
    Standard,
    Gemini,
    Moonshot,
    /// A local server that compiles the schema to a grammar.
    Grammar,
}

pub(crate) fn adapt(source: &Value, style: SchemaStyle) -> Value {
    let mut rewriter = Rewriter { source, style, expanding: Vec::new(), expansions: 0 };
    let mut root = source.as_object().cloned().unwrap_or_default();
    rewriter.flatten(&mut root);
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    for refused in ["enum", "const", "not"] {
        root.shift_remove(refused);
    }
    let mut root = Value::Object(root);
    rewriter.visit(&mut root);
    root
}

struct Rewriter<'a> {
    source: &'a Value,
    style: SchemaStyle,
    /// The references being expanded, to notice one that leads to itself.
    expanding: Vec<String>,
    expansions: usize,
}

impl Rewriter<'_> {
    /// Merges the properties of all branches into `root`, which must be a plain object.
    fn flatten(&mut self, root: &mut Schema) {
        let depth = self.expanding.len();
        self.inline(root);
        for keyword in BRANCHES {
            let Some(Value::Array(branches)) = root.shift_remove(keyword) else { continue };
            for branch in branches {
                let Value::Object(mut branch) = branch else { continue };
                self.flatten(&mut branch);
                if keyword != "allOf" {
                    branch.shift_remove("required");
                }
                merge_branch(root, &branch);
            }
        }
        self.expanding.truncate(depth);
    }

    /// Replaces a `$ref` with its target, or only its type if it is recursive or over a limit.
    fn inline(&mut self, schema: &mut Schema) {
        while let Some(Value::String(reference)) = schema.shift_remove("$ref") {
            let allowed = self.expansions < MAX_EXPANSIONS
                && self.expanding.len() < MAX_NESTED_REFERENCES
                && !self.expanding.contains(&reference);
            let target = reference.strip_prefix('#').and_then(|path| self.source.pointer(path));
            let Some(Value::Object(target)) = target else { return };
            self.expansions += 1;
            for (key, value) in target.iter().filter(|(key, _)| allowed || *key == "type") {
                schema.entry(key).or_insert_with(|| value.clone());
            }
            self.expanding.push(reference);
        }
    }

    /// Rewrites a schema and all those inside it.
    fn visit(&mut self, node: &mut Value) {
        if *node == true {
            *node = json!({});
        }
        let Value::Object(schema) = node else { return };
        let depth = self.expanding.len();
        if self.style != SchemaStyle::Standard {
            self.inline(schema);
            if schema.contains_key("allOf") {
                self.flatten(schema);
            }
            simplify(schema, self.style);
        }
        schema.shift_remove("$schema");
        if has_type(schema, "array") {
            schema.entry("items").or_insert_with(|| json!({}));
        }
        for (keyword, child) in schema.iter_mut() {
            match (keyword.as_str(), child) {
                ("properties" | "$defs" | "definitions", Value::Object(children)) => {
                    children.values_mut().for_each(|child| self.visit(child));
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(children)) => {
                    children.iter_mut().for_each(|child| self.visit(child));
                }
                ("items", child) | ("additionalProperties", child @ Value::Object(_)) => {
                    self.visit(child);
                }
                _ => {}
            }
        }
        self.expanding.truncate(depth);
    }
}

/// Adds a branch's properties to `schema`. One that both have may take either form.
fn merge_branch(schema: &mut Schema, branch: &Schema) {
    for (keyword, value) in branch {
        match (keyword.as_str(), schema.get_mut(keyword), value) {
            ("properties", Some(Value::Object(own)), Value::Object(added)) => {
                for (name, added) in added {
                    let own = own.entry(name).or_insert_with(|| added.clone());
                    if own != added {
                        *own = json!({ "anyOf": [own.take(), added] });
                    }
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(added)) => {
                own.retain(|name| !added.contains(name));
                own.extend(added.iter().cloned());
            }
            (_, None, _) => drop(schema.insert(keyword.clone(), value.clone())),
            _ => {}
        }
    }
}

/// Replaces or drops the keywords of one schema that `style` does not accept.
fn simplify(schema: &mut Schema, style: SchemaStyle) {
    for unused in ["$defs", "definitions", "$id", "$comment"] {
        schema.shift_remove(unused);
    }
    if let Some(only) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(branches);
    }
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        let types: Vec<Value> = types.into_iter().filter(|kind| kind != "null").collect();
        match types.as_slice() {
            [] => drop(schema.insert("type".into(), "null".into())),
            [only] => drop(schema.insert("type".into(), only.clone())),
            several => {
                schema.shift_remove("type");
                schema.entry("anyOf").or_insert_with(|| any_of(several));
            }
        }
    }
    match style {
        SchemaStyle::Standard => {}
        SchemaStyle::Gemini => {
            schema.shift_remove("additionalProperties");
            ensure_type(schema);
        }
        SchemaStyle::Moonshot => {
            ensure_type(schema);
            if has_type(schema, "object") {
                schema.entry("required").or_insert_with(|| json!([]));
            }
        }
        SchemaStyle::Grammar => {
            schema.shift_remove("pattern");
            schema.shift_remove("format");
            if has_type(schema, "object") && !schema.contains_key("properties") {
                // Without the second key, the grammar would allow nothing but `{}`.
                schema.insert("properties".into(), json!({}));
                schema.entry("additionalProperties").or_insert(true.into());
            }
        }
    }
}

/// Leaves the schema with either a `type` or an `anyOf`.
fn ensure_type(schema: &mut Schema) {
    if schema.contains_key("properties") {
        schema.shift_remove("anyOf");
        schema.entry("type").or_insert("object".into());
    } else if schema.contains_key("anyOf") {
        let kind = schema.shift_remove("type");
        let branches = schema.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten();
        for (branch, kind) in branches.filter_map(Value::as_object_mut).zip(kind.iter().cycle()) {
            branch.entry("type").or_insert_with(|| kind.clone());
        }
    } else if !schema.contains_key("type") {
        let (keyword, value) = match schema.get("enum").map(|values| &values[0]) {
            Some(Value::Number(_)) => ("type", "number".into()),
            Some(Value::Bool(_)) => ("type", "boolean".into()),
            Some(_) => ("type", "string".into()),
            None if schema.contains_key("items") => ("type", "array".into()),
            None => ("anyOf", any_of(&["string", "number", "boolean", "object"].map(Value::from))),
        };
        schema.insert(keyword.into(), value);
    }
}

fn any_of(types: &[Value]) -> Value {
    types.iter().map(|kind| json!({ "type": kind })).collect()
}

fn has_type(schema: &Schema, wanted: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|kind| kind == wanted),
        kind => kind.is_some_and(|kind| kind == wanted),
    }
}
