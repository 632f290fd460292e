//! Tests how the `[model]` table or the environment resolves to an endpoint. Nothing here connects.

use secrecy::ExposeSecret;
use teamhand_llm::Api;
use teamhand_llm::Endpoint;
use teamhand_llm::ModelConfig;

type Variables<'a> = &'a [(&'a str, &'a str)];

fn lookup(variables: Variables, name: &str) -> Option<String> {
    variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
}

fn resolve(settings: &str, variables: Variables) -> Result<Endpoint, String> {
    let config: ModelConfig = toml::from_str(settings).map_err(|error| error.to_string())?;
    config.resolve(&|name| lookup(variables, name))
}

fn from_environment(variables: Variables) -> Option<Result<Endpoint, String>> {
    let env = |name: &str| lookup(variables, name);
    Some(ModelConfig::from_environment(&env)?.resolve(&env))
}

fn key(endpoint: &Endpoint) -> Option<&str> {
    endpoint.api_key.as_ref().map(|key| key.expose_secret())
}

#[test]
fn every_preset_resolves_and_is_in_the_manual_as_it_is_built_in() {
    let presets: toml::Table = include_str!("../../../config/providers.toml").parse().unwrap();
    let presets = presets["provider"].as_array().unwrap();
    assert_eq!(presets.len(), 11);
    for preset in presets {
        let field = |name: &str| preset.get(name).and_then(toml::Value::as_str);
        let id = field("id").unwrap();
        let endpoint = match field("key_variable") {
            Some(variable) => from_environment(&[(variable, "sk-1")]).unwrap(),
            None => resolve(&format!("provider = '{id}'\nname = 'local'"), &[]),
        };
        let endpoint = endpoint.unwrap();
        assert_eq!(Some(endpoint.base_url.as_str()), field("base_url"));
        assert!(
            endpoint.price.is_none() && endpoint.max_output_tokens <= endpoint.context_window / 4
        );
        let mut lines = include_str!("../../../docs/models.md").lines();
        let row = lines.find(|line| line.starts_with(&format!("| `{id}` |"))).unwrap();
        for stated in ["base_url", "key_variable", "model"].into_iter().filter_map(field) {
            assert!(row.contains(&format!("`{stated}`")), "{row}");
        }
    }
}

#[test]
fn a_presets_key_goes_only_to_its_own_address_unless_asked() {
    let variables = [("OPENAI_API_KEY", " sk-real\r\n")];
    let with = |rest: &str| resolve(&format!("provider = 'openai'\n{rest}"), &variables);
    assert_eq!(key(&with("").unwrap()), Some("sk-real"));
    assert_eq!(key(&with("base_url = 'https://api.openai.com/v2'").unwrap()), Some("sk-real"));
    for elsewhere in
        ["https://relay.example", "http://api.openai.com", "https://api.openai.com.example"]
    {
        let error = with(&format!("base_url = '{elsewhere}/v1'")).unwrap_err();
        assert!(error.contains(r#"api_key = "${OPENAI_API_KEY}""#), "{error}");
    }
    assert_eq!(key(&with("base_url = 'https://relay.example'\napi_key = ''").unwrap()), None);

    let unnamed =
        resolve("base_url = 'https://api.openai.com/v1'\nname = 'm'", &variables).unwrap();
    assert_eq!((key(&unnamed), unnamed.api), (None, Api::Responses));
    assert!(!format!("{:?}", with("").unwrap()).contains("sk-real"));
}

#[test]
fn a_local_server_in_the_environment_comes_before_any_key() {
    let mut variables = vec![("ANTHROPIC_API_KEY", " "), ("DEEPSEEK_API_KEY", "sk-1")];
    assert!(from_environment(&variables[..1]).is_none());
    assert_eq!(
        from_environment(&variables).unwrap().unwrap().base_url.domain(),
        Some("api.deepseek.com")
    );

    variables.push(("TEAMHAND_MODEL_URL", "http://127.0.0.1:9/v1"));
    assert!(from_environment(&variables).unwrap().unwrap_err().contains("TEAMHAND_MODEL_NAME"));
    variables.extend([("TEAMHAND_MODEL_NAME", "tiny"), ("TEAMHAND_MODEL_WINDOW", "4096")]);
    let local = from_environment(&variables).unwrap().unwrap();
    assert_eq!((key(&local), local.context_window, local.max_output_tokens), (None, 4096, 1024));
    variables[4].1 = "4k";
    assert!(from_environment(&variables).unwrap().unwrap_err().contains("TEAMHAND_MODEL_WINDOW"));
}

#[test]
fn a_mistake_is_named_with_its_remedy() {
    let local = |rest: &str| format!("provider = 'vllm'\nname = 'm'\n{rest}");
    let cases = [
        ("provider = 'deep-seek'".into(), "the nearest is `deepseek`"),
        ("provider = 'kimi'".into(), "set MOONSHOT_API_KEY"),
        ("name = 'm'".into(), "set `provider`"),
        ("provider = 'ollama'".into(), "set `name`"),
        (local("base_url = 'localhost:8000'"), "https://host/v1"),
        (local("base_url = 'https://me:hush@host/v1'"), "put the key in `api_key`"),
        (local("base_url = 'https://host/v1/chat/completions/'"), "remove `/chat/completions`"),
        (local("api_key = 'Bearer hush'"), "copy it again"),
        (local("api = 'messages'"), "`chat`, `responses`, `anthropic`"),
        (local("context_window = 128"), "at least 2048"),
        (local("max_output_tokens = 30000"), "between 1 and 16384"),
        (local("timeout_seconds = 0"), "between 1 and"),
        (local("price = { input = -1, output = 1 }"), "zero or more"),
        (local("extra_body.messages = []"), "cannot set `messages`"),
        (local("small.nmae = 'm'"), "unknown field `nmae`"),
    ];
    for (settings, remedy) in cases {
        let error = resolve(&settings, &[]).unwrap_err();
        assert!(error.contains(remedy) && !error.contains("hush"), "{error}");
    }
}
