//! Anthropic's Messages wire format.

mod reply;
mod request;

pub(super) use self::{
    reply::MessagesReader,
    request::{fixed_fields, tool, write},
};
