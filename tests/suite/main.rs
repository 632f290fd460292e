//! Conversations with the real binary. Only the chat platforms and the model are faked, at the wire.
#![allow(clippy::unwrap_used)]

mod any_history;
mod approvals;
mod context;
mod durability;
mod fake_slack;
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
mod slack_adapter;
mod slack_sdk;
mod start_up;
mod terminal;
