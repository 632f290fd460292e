//! OpenAI Responses, with nothing stored at the provider.

mod reply;
mod request;

pub(super) use self::{
    reply::ResponsesReader,
    request::{settings, tool, write},
};
