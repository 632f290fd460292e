//! The language of buttons and notices, which `activate` sets for the whole process.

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
}
