//! Rewrites parsed Markdown for one platform: links, tables, headings, rules and nesting that the
//! platform cannot show are replaced with the nearest thing that it can.

use std::collections::HashSet;

use super::{
    Dialect, Target,
    block::{Block, Body, Container},
    inline::{Inline, Mark},
    table, url,
};

pub fn to_target(blocks: Vec<Block>, target: Target) -> Vec<Block> {
    let blocks = blocks.into_iter().map(|Block { within, mut body }| {
        for text in body.texts() {
            *text = text.with_links_as_text(|label, address| can_link(target, label, address));
        }
        Block { within, body: substitute(body, target.dialect) }
    });
    if target.dialect == Dialect::Discord { unnest(blocks) } else { blocks.collect() }
}

fn can_link(target: Target, label: &str, address: &str) -> bool {
    // Discord shows the raw markup of a link that is not to the web, or whose label is an address.
    let is_refused = target.dialect == Dialect::Discord
        && (url::find(label).is_some() || url::find(address).is_none());
    target.has_links && !is_refused
}

fn substitute(body: Body, dialect: Dialect) -> Body {
    match (body, dialect) {
        (Body::Heading(4.., text), Dialect::Discord) => Body::Paragraph(text.with(Mark::Strong)),
        (Body::Rule, Dialect::Discord | Dialect::DingTalk) => {
            Body::Paragraph(Inline::literal("———"))
        }
        (Body::Table { header, rows, .. }, Dialect::Discord | Dialect::DingTalk)
            if dialect == Dialect::DingTalk || !table::suits_grid(&header, &rows) =>
        {
            Body::Paragraph(table::as_records(&header, &rows))
        }
        (body, _) => body,
    }
}

/// Moves quotes and code out of list items, for Discord. It has one level of quotes, only at the
/// margin, and would show a list's indent as part of the code. The rest of the item follows them.
fn unnest(blocks: impl Iterator<Item = Block>) -> Vec<Block> {
    let (mut begun, mut left) = (HashSet::new(), HashSet::new());
    let mut flat = Vec::new();
    for Block { within, body } in blocks {
        let quote = within.iter().position(|container| !container.is_item());
        let is_fenced = matches!(body, Body::Code { .. } | Body::Table { .. });
        for item in &within[..if is_fenced { within.len() } else { quote.unwrap_or(0) }] {
            if left.insert(item.id) && item.is_numbered() && !begun.contains(&item.id) {
                let number = Body::Paragraph(Inline::literal(&item.marker));
                flat.push(Block { within: Vec::new(), body: number });
            }
        }
        begun.extend(within.iter().map(|container| container.id));
        let stays = |(depth, container): &(usize, Container)| {
            Some(*depth) == quote || container.is_item() && !left.contains(&container.id)
        };
        let within = within.into_iter().enumerate().filter(stays).map(|(_, container)| container);
        flat.push(Block { within: within.collect(), body });
    }
    flat
}
