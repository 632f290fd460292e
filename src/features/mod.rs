//! What the agent can do. Each feature has its own tools, commands, cards, SQL and prompt text.
//!
//! A feature may use the engine, the store and other features. `app::feature_list` lists them.

pub mod accounts;
pub mod charts;
pub mod clarify;
pub mod code;
pub mod colleagues;
pub mod conversation;
pub mod delegation;
mod everywhere;
pub mod feedback;
pub mod files;
pub mod history;
pub mod knowledge;
pub mod memory;
pub mod planning;
pub mod requests;
pub mod room_search;
pub mod room_settings;
pub mod rooms;
pub mod schedules;
pub mod situation;
pub mod skills;
pub mod thread_work;
pub mod tool_search;
pub mod usage;
pub mod watches;
pub mod web_access;
pub mod webhooks;
