//! The Chat Completions wire format, of OpenAI and compatible servers.

mod reply;
mod request;

pub(super) use self::{
    reply::ChatReader,
    request::{fixed_fields, tool, write},
};
