//! Teamhand's core. A layer imports only from those that are listed below it.
//!
//! It knows no platform's types. `docs/architecture.md` is the map.

pub mod app;

pub mod features;

mod engine;

mod store;

pub mod domain;

mod text;

rust_i18n::i18n!("config/locales", fallback = "en", backend = text::ScopedLocale);

#[cfg(all(test, not(feature = "services")))]
mod tests {
    /// Makes plain `cargo test` say that it leaves out `tests/suite`.
    #[test]
    #[ignore = "tests/suite needs Python, Postgres and more; run scripts/test"]
    fn conversations() {
        panic!("run scripts/test");
    }
}
