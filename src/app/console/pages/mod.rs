//! One module for each kind of page.

pub mod admin;
pub mod approvals;
pub mod audit;
pub mod buttons;
pub mod chat;
pub mod forms;
pub mod news;
pub mod run;
pub mod runs;
pub mod sending;
pub mod sign_in;
pub mod source;
pub mod tools;
pub mod user_resources;
