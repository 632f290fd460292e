//! What is particular to Slack: the adapter, and the fake that it is tested against.

mod cards;
mod catch_up;
mod connection;
mod context;
mod directory;
mod drafts;
mod events;
mod fake;
mod files;
mod harness;
mod modals;
mod sdk;
mod sending;
mod set_up;
mod slash_command;
mod streaming;
mod typing_indicator;
