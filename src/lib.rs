//! Teamhand's core. A layer imports only from those that are listed below it.
//!
//! It knows no platform's types. `docs/architecture.md` is the map.

pub mod app;

pub mod features;

mod engine;

mod store;

pub mod domain;

mod text;

rust_i18n::i18n!("config/locales", fallback = "en");
