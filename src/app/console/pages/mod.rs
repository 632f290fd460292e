//! One module for each kind of page.

pub mod admin;
pub mod audit;
pub mod buttons;
pub mod chat;
pub mod runs;
pub mod sign_in;
pub mod tools;
pub mod user_resources;
