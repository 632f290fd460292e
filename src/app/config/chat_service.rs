//! A chat service as the command line sees it, without its adapter's type.

use std::sync::Arc;

use teamhand_protocol::{Adapter, ChatService, Misconfigured, Platform, SetupQuestion};

use super::Settings;

/// An adapter, or what is wrong with its section's values.
pub type AdapterResult = Result<Arc<dyn Adapter>, Misconfigured>;

/// One entry in the list of chat services in `main.rs`.
pub struct ServiceEntry {
    pub platform: Platform,
    pub questions: &'static [SetupQuestion],
    pub setup_steps: fn(Option<&str>) -> String,
    /// Builds the adapter. None if it has no section, and an error if that cannot be read.
    pub adapter: fn(&Settings) -> anyhow::Result<Option<AdapterResult>>,
}

impl ServiceEntry {
    pub const fn of<S: ChatService>() -> Self {
        Self {
            platform: S::PLATFORM,
            questions: S::QUESTIONS,
            setup_steps: S::setup_steps,
            adapter: |settings| {
                let section = settings.document.section(S::PLATFORM.as_str())?;
                Ok(section.map(|config| Ok(Arc::new(S::new(config)?) as _)))
            },
        }
    }
}

pub fn is_chat_section(name: &str) -> bool {
    Platform::chat_services().iter().any(|service| service.as_str() == name)
}

/// The sections that connect a chat service, for a message: `[slack], [discord] or [dingtalk]`.
pub fn chat_sections() -> String {
    let sections: Vec<_> = Platform::chat_services().iter().map(|it| format!("[{it}]")).collect();
    match sections.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => sections.concat(),
    }
}
