//! Repairs mistakes in a tool call whose meaning is certain. Anything that would take a guess goes
//! back to the model.

mod json;
mod names;
mod shape;

pub use self::{
    json::object,
    names::{legal_name, name},
    shape::fit_schema,
};
