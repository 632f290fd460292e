//! The language of buttons and notices, which `activate` sets for the whole process, and
//! `scope` for one piece of work.

use std::borrow::Cow;

use rust_i18n::{Backend, t};
use serde::Deserialize;

// Makes cargo rebuild when a translation changes, which the macro that reads them does not.
const _: [&str; 2] = [
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/locales/en.toml")),
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/locales/zh-CN.toml")),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Locale {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh-CN")]
    SimplifiedChinese,
}

impl Locale {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::SimplifiedChinese => "zh-CN",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::English, Self::SimplifiedChinese].into_iter().find(|it| it.as_str() == name)
    }

    pub fn activate(self) {
        rust_i18n::set_locale(self.as_str());
    }

    /// Has `work` translate every text into this language, for a reader who has chosen their own.
    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        SCOPED.scope(Some(self), work).await
    }

    /// Has `work` use the process's language even in a [scope](Self::scope), since it writes to
    /// other people.
    pub async fn unscoped<T>(work: impl Future<Output = T>) -> T {
        SCOPED.scope(None, work).await
    }
}

tokio::task_local! {
    static SCOPED: Option<Locale>;
}

/// The translation backend that applies [`Locale::scope`]. It has no texts of its own.
pub struct ScopedLocale;

impl Backend for ScopedLocale {
    fn available_locales(&self) -> Vec<Cow<'_, str>> {
        Vec::new()
    }

    fn translate(&self, locale: &str, key: &str) -> Option<Cow<'_, str>> {
        let scoped = SCOPED.try_with(|it| *it).ok()??.as_str();
        let text = (scoped != locale).then(|| SCOPED.sync_scope(None, || t!(key, locale = scoped)));
        text.map(|text| text.into_owned().into())
    }

    fn messages_for_locale(&self, _: &str) -> Option<Vec<(Cow<'_, str>, Cow<'_, str>)>> {
        None
    }
}
