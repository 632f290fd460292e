//! Validates requests to the fake OpenSandbox, and its own answers, against OpenSandbox's OpenAPI
//! files.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use serde_json::{Value, json};

use super::SeenRequest;

pub struct Spec(Value);

/// The server's and the daemon's, if `TEAMHAND_OPENSANDBOX_SPECS` names their folder.
pub static SPECS: LazyLock<Option<[Spec; 2]>> = LazyLock::new(|| {
    let folder = std::env::var_os("TEAMHAND_OPENSANDBOX_SPECS")?;
    let read = |name| std::fs::read_to_string(Path::new(&folder).join(name)).expect(name);
    let parse = |name| Spec(serde_saphyr::from_str(&read(name)).unwrap());
    Some(["sandbox-lifecycle.yml", "execd-api.yaml"].map(parse))
});

impl Spec {
    /// The operation's name, or what is wrong.
    pub fn check(
        &self,
        seen: &SeenRequest,
        status: u16,
        answer: Option<&Value>,
    ) -> Result<String, String> {
        let (template, item, mut values) = self.route(&seen.path).ok_or("no such path")?;
        let operation = item.get(seen.method.to_lowercase()).ok_or("no such method")?;
        for scheme in self.0["components"]["securitySchemes"].as_object().unwrap().values() {
            let header = scheme["name"].as_str().unwrap();
            seen.headers.get(header).ok_or(format!("{header} is missing"))?;
        }

        values.extend(seen.query.clone());
        let declared =
            [item, operation].map(|it| it["parameters"].as_array().into_iter().flatten());
        for parameter in declared.into_iter().flatten().map(|it| self.follow(it)) {
            let (name, schema) = (parameter["name"].as_str().unwrap(), &parameter["schema"]);
            match values.remove(name) {
                Some(text) if schema["type"] == "string" => self.validate(schema, &text.into())?,
                Some(text) => self.validate(schema, &text.parse().unwrap_or_default())?,
                None if parameter["required"] == true => return Err(format!("{name} is missing")),
                None => {}
            }
        }
        if !values.is_empty() {
            return Err(format!("unknown parameters {values:?}"));
        }
        self.check_body(&operation["requestBody"], seen)?;

        let response = operation["responses"].get(status.to_string()).ok_or("no such status")?;
        if let Some(answer) = answer {
            self.validate(&self.follow(response)["content"]["application/json"]["schema"], answer)?;
        }
        Ok(format!("{} {template}", seen.method))
    }

    fn check_body(&self, declared: &Value, seen: &SeenRequest) -> Result<(), String> {
        let Some(media_type) = seen.headers.get("content-type") else {
            return if declared["required"] == true { Err("no body".into()) } else { Ok(()) };
        };
        let media_type = media_type.to_str().unwrap().split(';').next().unwrap();
        let content = declared["content"].get(media_type).ok_or("no such body")?;
        if let Some(body) = &seen.json {
            return self.validate(&content["schema"], body);
        }
        for part in &seen.parts {
            if content["encoding"][&part.name]["contentType"] != part.media_type {
                return Err(format!("no part {} of type {}", part.name, part.media_type));
            }
            if part.name == "metadata" {
                let schema = json!({"$ref": "#/components/schemas/FileMetadata"});
                self.validate(&schema, &serde_json::from_slice(&part.content).unwrap())?;
            }
        }
        Ok(())
    }

    /// Stricter than the files: a key that they do not name is taken for a misspelling.
    fn validate(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let whole = json!({"components": self.0["components"], "allOf": [schema], "unevaluatedProperties": false});
        let validator = jsonschema::draft202012::new(&whole).unwrap();
        validator.validate(value).map_err(|error| error.to_string())
    }

    fn route(&self, path: &str) -> Option<(&str, &Value, BTreeMap<String, String>)> {
        self.0["paths"].as_object()?.iter().find_map(|(template, item)| {
            let mut values = BTreeMap::new();
            for (wanted, given) in template.split('/').zip(path.split('/')) {
                match wanted.strip_prefix('{') {
                    Some(name) => _ = values.insert(name.replace('}', ""), given.to_owned()),
                    None if wanted == given => {}
                    None => return None,
                }
            }
            let is_whole = template.split('/').count() == path.split('/').count();
            is_whole.then_some((template.as_str(), item, values))
        })
    }

    fn follow<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["$ref"].as_str().map_or(value, |target| self.0.pointer(&target[1..]).unwrap())
    }
}
