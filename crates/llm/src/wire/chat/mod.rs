//! Chat Completions, as OpenAI and the servers that imitate it speak it.

mod reply;
mod request;

pub(super) use self::{
    reply::ChatReader,
    request::{settings, tool, write},
};
