//! Conversations with the real binary. Only the chat platforms and the model are faked, at the wire.
#![allow(clippy::unwrap_used)]

mod approvals;
mod durability;
mod fake_slack;
mod gateway;
mod main_job;
mod model_wire;
mod rig;
mod slack_adapter;
mod slack_sdk;
mod start_up;
mod terminal;
