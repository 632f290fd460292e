//! Teamhand's core. It knows no platform's types; `docs/architecture.md` is the map.

mod agent;
mod approvals;
mod audit;
mod chart;
pub mod cli;
pub mod config;
mod console;
mod documents;
mod eval;
mod gateway;
mod knowledge;
mod limits;
mod memory;
pub mod model;
mod runs;
pub mod runtime;
mod sandbox;
mod schedules;
mod search;
mod session;
pub mod skills;
mod store;
mod subagents;
mod telemetry;
mod text;
mod tools;
mod web;
mod workspace;

rust_i18n::i18n!("config/locales", fallback = "en");
