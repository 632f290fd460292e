//! OpenAI's Responses wire format, with nothing stored at the provider.

mod reply;
mod request;

pub(super) use self::{
    reply::ResponsesReader,
    request::{fixed_fields, tool, write},
};
