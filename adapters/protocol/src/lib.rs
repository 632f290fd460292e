//! What the core and every chat adapter share: ids, messages, cards, safe Markdown, and the
//! [`Adapter`] and [`Gateway`] traits between them.
//!
//! It does no I/O. No SDK, database or model type belongs here, and what only adapters need is in
//! `teamhand-kit`.

mod adapter;
mod card;
mod checkpoint;
mod failure;
mod gap;
mod group;
mod ids;
mod inbound;
pub mod markdown;
mod mention;
mod outbound;
mod platform;
pub mod rate_limit;
mod rooms;

pub use adapter::{
    Adapter, Capabilities, Check, DownloadError, DownloadResult, Gateway, ListenResult,
    Misconfigured, NotStored, Quota, SendError, SendResult, SlashCommand, SocketLease,
};
pub use card::{Button, ButtonStyle, Card, Field, Form, Row, Span};
pub use checkpoint::{Checkpoint, Doubt, PostError};
pub use failure::{Cause, Failure};
pub use gap::{Gap, GapChannel, HEARTBEAT_INTERVAL, NextGap};
pub use group::{DirectoryGroup, Freshness};
pub use ids::{
    ChannelId, MessageId, Person, PersonId, Place, RoomId, RoomKind, Route, ThreadId, UserId,
    WorkspaceId,
};
pub use inbound::{
    Addressing, Attachment, Bookmark, Bound, Click, History, HistoryRange, Incoming, Membership,
    MessageDetails, PastMessage, Profile, Quote, Reaction, Revision, Submission,
};
pub use mention::{Mention, Mentioned};
pub use outbound::{Content, Delivery, Destination, File, MessageHandle, Progress, ProgressTarget};
pub use platform::{ChatService, Platform, SetupQuestion};
pub use rooms::{MessageAddress, Room, RoomChange, Rooms};
