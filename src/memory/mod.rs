//! What the agent keeps about a person from one conversation to the next.

mod preferences;

pub use self::preferences::{Preference, Preferences};
