//! Asks which model to use, and fills in `[model]`.

use teamhand_llm::{ModelConfig, Preset, presets};

use super::{
    dialogue::{self, Echo, pick},
    draft::Draft,
};

pub fn ask(draft: &mut Draft) -> anyhow::Result<()> {
    let names: Vec<_> = presets().iter().map(|preset| preset.id.as_str()).collect();
    dialogue::menu("Which model? Choose a provider, or type an address: https://host/v1", &names)?;
    let preset = |answer: &str| pick(answer, &names).and_then(|index| presets().get(index));
    let check = |answer: &str| match preset(answer) {
        Some(_) => Ok(answer.to_owned()),
        None if answer.contains("://") => check_address(answer),
        None => Err("type a name or a number from the list, or an address".into()),
    };
    let answer = dialogue::ask("Provider or address", Echo::Shown, check)?;
    draft.section("model");
    match preset(&answer) {
        Some(preset) => ask_about_preset(draft, preset),
        None => ask_about_address(draft, &answer),
    }
}

fn ask_about_preset(draft: &mut Draft, preset: &Preset) -> anyhow::Result<()> {
    draft.set("provider", preset.id.as_str());
    if preset.key_variable.is_none() {
        let usual = preset.base_url.as_str();
        let url = dialogue::ask(&format!("Address [{usual}]"), Echo::Shown, |answer| {
            check_address(if answer.is_empty() { usual } else { answer })
        })?;
        draft.set_typed("base_url", "MODEL_BASE_URL", &url);
    }
    draft.set_typed("name", "MODEL_NAME", &dialogue::text("Model name", preset.model.as_deref())?);
    if let Some(variable) = &preset.key_variable {
        draft.ask_secret("API key", ("api_key", variable), check_key)?;
    }
    Ok(())
}

fn ask_about_address(draft: &mut Draft, url: &str) -> anyhow::Result<()> {
    draft.set_typed("base_url", "MODEL_BASE_URL", url);
    let formats = ["chat", "responses", "anthropic"];
    let question = "Its API: chat (OpenAI-compatible), responses or anthropic [chat]";
    let format = dialogue::ask(question, Echo::Shown, |answer| {
        let index = if answer.is_empty() { Some(0) } else { pick(answer, &formats) };
        index.map(|index| formats[index]).ok_or_else(|| "type one of the three".into())
    })?;
    draft.set("api", format);
    draft.set_typed("name", "MODEL_NAME", &dialogue::text("Model name", None)?);

    let key = dialogue::ask("API key (hidden; blank for none)", Echo::Hidden, check_key)?;
    if key.is_empty() {
        draft.notes.push(
            "The model gets no key. To give it one, put MODEL_API_KEY in .env and \
             api_key = \"${MODEL_API_KEY}\" under [model]."
                .into(),
        );
    } else {
        draft.set_secret("api_key", "MODEL_API_KEY", &key);
    }
    Ok(())
}

fn check_address(answer: &str) -> Result<String, String> {
    validate(answer, ModelConfig { base_url: Some(answer.into()), ..valid_model() })
}

fn check_key(answer: &str) -> Result<String, String> {
    validate(answer, ModelConfig { api_key: Some(answer.into()), ..valid_model() })
}

/// Accepts an answer if `model` passes the rules that will load it. Callers put one answer into a
/// valid model, so any error is about that answer.
fn validate(answer: &str, model: ModelConfig) -> Result<String, String> {
    model.resolve(&|_| None).map(|_| answer.to_owned())
}

fn valid_model() -> ModelConfig {
    let (base_url, name) = (Some("https://host/v1".into()), Some("model".into()));
    ModelConfig { base_url, name, ..ModelConfig::default() }
}
