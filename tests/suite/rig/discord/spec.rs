//! Validates requests to the fake Discord against Discord's OpenAPI file, if
//! `TEAMHAND_OUTSIDE_DATA` is set.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, LazyLock, OnceLock},
};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{
    rest::Request,
    rules::{items, text},
    state::merged,
};

static SPEC: LazyLock<Option<Spec>> = LazyLock::new(|| {
    let data = std::env::var_os("TEAMHAND_OUTSIDE_DATA").filter(|data| !data.is_empty())?;
    let file = std::fs::read(Path::new(&data).join("platforms/discord/openapi.json")).unwrap();
    Some(Spec { document: serde_json::from_slice(&file).unwrap(), compiled: Mutex::default() })
});

struct Spec {
    document: Value,
    /// By the schema's text.
    compiled: Mutex<HashMap<String, Arc<OnceLock<Validator>>>>,
}

pub async fn mismatch(request: &Request) -> Option<String> {
    let request = request.clone();
    // Compiling a schema must not hold up the heartbeats.
    let check = move || SPEC.as_ref()?.check(&request).err();
    tokio::task::spawn_blocking(check).await.unwrap_or_else(|error| Some(error.to_string()))
}

impl Spec {
    fn check(&self, request: &Request) -> Result<(), String> {
        let segments = request.segments();
        let fits = |template: &str| {
            let parts: Vec<_> = template.split('/').skip(1).collect();
            let is = |(part, segment): (&&str, &&str)| part == segment || part.starts_with('{');
            parts.len() == segments.len() && parts.iter().zip(&segments).all(is)
        };
        let routes = self.document["paths"].as_object().unwrap().iter().filter(|it| fits(it.0));
        let (template, route) =
            routes.min_by_key(|it| it.0.matches('{').count()).ok_or("no such route")?;
        let operation = route.get(request.method.to_lowercase()).ok_or("no such method")?;

        let declared = || items(&route["parameters"]).iter().chain(items(&operation["parameters"]));
        let in_path = template.split('/').skip(1).zip(&segments).filter_map(|(part, segment)| {
            Some(("path", part.strip_prefix('{')?.strip_suffix('}')?, *segment))
        });
        let in_query = request.query.iter().map(|(name, it)| ("query", name.as_str(), it.as_str()));
        for (place, name, value) in in_path.chain(in_query) {
            let parameter = declared().find(|it| it["in"] == place && it["name"] == name);
            let schema = &parameter.ok_or(format!("no {place} parameter {name}"))?["schema"];
            let value = match text(&schema["type"]) {
                "integer" | "boolean" => value.parse().unwrap_or(json!(value)),
                _ => json!(value),
            };
            self.validate(schema, &value).map_err(|why| format!("{name}: {why}"))?;
        }

        let expected = &operation["requestBody"];
        if request.body.is_null() {
            return if expected["required"] == true { Err("no body".into()) } else { Ok(()) };
        }
        let media_type = request.header("content-type").split(';').next().unwrap();
        let content = expected["content"].get(media_type).ok_or(format!("no {media_type} body"))?;
        self.validate(&content["schema"], &request.body)
    }

    fn validate(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let slot = self.compiled.lock().entry(schema.to_string()).or_default().clone();
        let validator = slot.get_or_init(|| {
            let mut schemas = Map::new();
            self.gather(schema, &mut schemas);
            let whole = merged(schema.clone(), json!({"components": {"schemas": schemas}}));
            jsonschema::draft202012::new(&whole).unwrap()
        });
        validator.validate(value).map_err(|error| format!("at {}: {error}", error.instance_path()))
    }

    /// Collects the named schemas that this one leads to.
    fn gather(&self, schema: &Value, found: &mut Map<String, Value>) {
        if let Some(name) = text(&schema["$ref"]).strip_prefix("#/components/schemas/") {
            let named = &self.document["components"]["schemas"][name];
            if found.insert(name.to_owned(), named.clone()).is_none() {
                self.gather(named, found);
            }
        }
        let fields = schema.as_object().into_iter().flat_map(Map::values);
        fields.chain(items(schema)).for_each(|inner| self.gather(inner, found));
    }
}
