//! Networking that the whole program shares: building HTTP clients, reading bounded bodies,
//! checking hosts and addresses, and a circuit breaker.
//!
//! It knows nothing of any particular service, nor of sessions, people or the store.

mod address;
mod body;
mod circuit_breaker;
mod client;
mod hosts;

pub use self::{
    address::{is_loopback, is_public},
    body::{BodyError, read_body},
    circuit_breaker::CircuitBreaker,
    client::{ClientError, ClientOptions, Tls, request_cause, root_cause},
    hosts::{Hosts, parse_authority},
};
