//! Bar, line and pie charts, which the model draws with the `chart` tool.

mod drawing;
mod tool;

use crate::engine::{feature::Feature, tools::Tool};

pub struct ChartsFeature;

impl Feature for ChartsFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool()]
    }
}
