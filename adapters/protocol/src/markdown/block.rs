//! A parsed Markdown document as a flat list of blocks, each with the quotes and lists around it,
//! and the writing of one block as a platform's markup or as plain text.

use pulldown_cmark::Alignment;

use super::{
    Dialect, Target,
    inline::Inline,
    table,
    write::{TextContext, longest_backtick_run},
};
use crate::UserId;

#[derive(Clone, Debug)]
pub struct Block {
    /// The containers around it, outermost first.
    pub within: Vec<Container>,
    pub body: Body,
}

/// A quote or a list item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// Tells the container from its neighbours.
    pub id: usize,
    /// What its first line starts with: `> `, `- ` or `1. `.
    pub marker: String,
}

impl Container {
    pub fn is_item(&self) -> bool {
        self.marker != "> "
    }

    pub fn is_numbered(&self) -> bool {
        self.marker.ends_with(". ")
    }

    /// What its other lines start with.
    pub fn indent(&self) -> String {
        if self.is_item() { " ".repeat(self.marker.len()) } else { self.marker.clone() }
    }
}

pub type Row = Vec<Inline>;

#[derive(Clone, Debug)]
pub enum Body {
    Paragraph(Inline),
    Heading(usize, Inline),
    Code { language: String, code: String },
    Table { columns: Vec<Alignment>, header: Row, rows: Vec<Row> },
    Rule,
}

impl Body {
    pub fn is_divider(&self) -> bool {
        matches!(self, Self::Heading(..) | Self::Table { .. } | Self::Rule)
    }

    pub fn texts(&mut self) -> Vec<&mut Inline> {
        match self {
            Self::Paragraph(text) | Self::Heading(_, text) => vec![text],
            Self::Table { header, rows, .. } => {
                header.iter_mut().chain(rows.iter_mut().flatten()).collect()
            }
            Self::Code { .. } | Self::Rule => Vec::new(),
        }
    }

    /// The people whom it notifies.
    pub fn pings(&self) -> Vec<&UserId> {
        match self {
            Self::Paragraph(text) | Self::Heading(_, text) => text.pings().collect(),
            Self::Table { header, rows, .. } => {
                header.iter().chain(rows.iter().flatten()).flat_map(Inline::pings).collect()
            }
            Self::Code { .. } | Self::Rule => Vec::new(),
        }
    }

    pub fn markup(&self, target: Target) -> String {
        match self {
            Self::Paragraph(text) => text.markup(target, TextContext::Paragraph),
            Self::Heading(level, text) => {
                format!("{} {}", "#".repeat(*level), text.markup(target, TextContext::Heading))
            }
            Self::Code { language, code } => code_block(language, code, target),
            Self::Table { columns, header, rows } if target.dialect == Dialect::Discord => {
                code_block("", &table::as_grid(columns, header, rows), target)
            }
            Self::Table { columns, header, rows } => table::markup(columns, header, rows, target),
            // Dashes would merge with the marker of a list item.
            Self::Rule => "***".to_owned(),
        }
    }

    pub fn plain(&self) -> String {
        match self {
            Self::Paragraph(text) | Self::Heading(_, text) => text.plain(),
            Self::Code { code, .. } => code.clone(),
            Self::Table { header, rows, .. } => table::as_lines(header, rows).plain(),
            Self::Rule => "—".to_owned(),
        }
    }
}

pub fn code_block(language: &str, code: &str, target: Target) -> String {
    let code = code.strip_suffix('\n').unwrap_or(code);
    match target.dialect {
        Dialect::DingTalk => {
            let lines = code.split('\n').map(|line| quoted_line(line, target));
            lines.collect::<Vec<_>>().join("  \n")
        }
        // Discord would show the backticks of an empty block.
        Dialect::Discord if code.trim().is_empty() => String::new(),
        Dialect::Slack | Dialect::Discord | Dialect::DingTalkCard => {
            let code = target.dialect.defuse_fenced(code);
            let fence = "`".repeat(longest_backtick_run(&code).max(2) + 1);
            format!("{fence}{language}\n{code}\n{fence}")
        }
    }
}

/// Writes a line of code as a quote, indented with no-break spaces, for a dialect without fences.
/// As in any code, an address is no link.
fn quoted_line(line: &str, target: Target) -> String {
    let text = line.trim_start();
    let indent = line[..line.len() - text.len()].chars().map(|c| if c == '\t' { 4 } else { 1 });
    let indent = if text.is_empty() { 1 } else { indent.sum() };
    let text =
        Inline::literal(text).markup(Target { has_links: false, ..target }, TextContext::Heading);
    format!("> {}{text}", "\u{A0}".repeat(indent))
}
