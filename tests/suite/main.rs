//! Conversations with the real binary. Only the chat platforms and the model are faked, at the wire.
#![allow(clippy::unwrap_used)]

mod any_history;
mod approvals;
mod context;
mod contract;
mod dingtalk;
mod discord;
mod durability;
mod gateway;
mod guards;
mod interruption;
mod main_job;
mod model_wire;
mod planning;
mod real_model;
mod recovery;
mod repair;
mod rig;
mod scrubbing;
mod setup;
mod skills_cli;
mod slack;
mod start_up;
mod surroundings;
mod terminal;
mod policy;
mod skills;
mod workspace;
