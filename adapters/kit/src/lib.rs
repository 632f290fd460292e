//! The parts that every chat adapter is built from: sockets, reconnecting, ordered intake, catching
//! up, rate limits, caches, host checks and downloads.
//!
//! The kit knows no particular platform, and reaches the core only through
//! [`Gateway`](teamhand_protocol::Gateway). The core does not depend on it.

mod cache;
mod endpoint;
mod error;
mod http;
mod listener;
mod queue;
mod rate_limit;
mod reconnect;
mod socket;

pub use cache::Cache;
pub use endpoint::Endpoint;
pub use error::ApiError;
pub use http::{CONNECT_TIMEOUT, FILE_TIMEOUT, HttpClient, read_file};
pub use listener::{FrameAction, Listener, SocketProtocol};
pub use queue::{KeyedQueue, Ticket};
pub use rate_limit::{RateLimiter, WaitPolicy, per_minute, per_second};
pub use reconnect::Reconnect;
pub use socket::{Heartbeat, Received, Socket, SocketClosed, warn_unreadable};
pub use teamhand_protocol::{
    CatchUp, HistorySource, Retrier, parse_fields, rate_limit::RetryQueue,
};
