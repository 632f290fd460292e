//! Conversations with the real binary. Only the chat platforms and the model are faked, at the wire.
#![allow(clippy::unwrap_used)]

mod adapters;
mod any_history;
mod approvals;
mod charts;
mod context;
mod contract;
mod dingtalk;
mod discord;
mod documents;
mod durability;
mod examples;
mod gateway;
mod guards;
mod history;
mod interruption;
mod knowledge;
mod main_job;
mod mcp;
mod measure;
mod memory;
mod model_wire;
mod personal_skills;
mod planning;
mod policy;
mod real_model;
mod recovery;
mod repair;
mod rig;
#[cfg(target_os = "linux")]
mod sandbox;
mod schedules;
mod scrubbing;
mod settings;
mod setup;
mod skills;
mod skills_on_disk;
mod slack;
mod start_up;
mod subagents;
mod surroundings;
mod terminal;
mod web;
mod workspace;
