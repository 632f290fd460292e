//! The parts that every chat adapter is built from: sockets, reconnecting, ordered intake, catching
//! up, rate limits, caches, host checks and downloads.
//!
//! The kit knows no particular platform, and reaches the core only through
//! [`Gateway`](teamhand_protocol::Gateway). The core does not depend on it.

mod cache;
mod catch_up;
mod endpoint;
mod error;
mod http;
mod json;
mod listener;
mod queue;
mod rate_limit;
mod reconnect;
mod retry;
mod retry_queue;
mod socket;

pub use cache::Cache;
pub use catch_up::{CatchUp, HistorySource};
pub use endpoint::Endpoint;
pub use error::{ApiError, Result, none_if_code};
pub use http::{CONNECT_TIMEOUT, FILE_TIMEOUT, HttpClient, read_file};
pub use json::parse_fields;
pub use listener::{FrameAction, Listener, SocketProtocol};
pub use queue::{KeyedQueue, Ticket};
pub use rate_limit::{RateLimiter, WaitPolicy, per_minute, per_second};
pub use reconnect::Reconnect;
pub use retry::Retrier;
pub use retry_queue::RetryQueue;
pub use socket::{Heartbeat, Received, Socket, SocketClosed, warn_unreadable};
