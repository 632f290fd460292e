//! What the core and every adapter share. No SDK, database or model type belongs here.

mod adapter;
mod card;
mod ids;
mod inbound;
pub mod markdown;
mod outbound;

pub use adapter::{Adapter, Gateway, Misconfigured, NotStored, SendError};
pub use card::{Button, ButtonStyle, Card, Row, Span};
pub use ids::{
    ChannelId, MessageId, Person, PersonId, Place, Platform, RoomId, RoomKind, Route, ThreadId,
    UserId, WorkspaceId,
};
pub use inbound::{Addressing, Click, Incoming, Profile, Standing};
pub use outbound::{Content, Delivery, Destination, Posted, Progress};
