//! Anthropic Messages.

mod reply;
mod request;

pub(super) use self::{
    reply::MessagesReader,
    request::{settings, tool, write},
};
