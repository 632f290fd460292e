//! A document as a flat list of blocks, each of which knows the quotes and lists around it.

use pulldown_cmark::Alignment;

use super::{
    Dialect,
    inline::{Inline, Setting, longest_backtick_run},
};

#[derive(Clone, Debug)]
pub struct Block {
    /// Outermost first.
    pub within: Vec<Container>,
    pub body: Body,
}

/// A quote or a list item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// Tells it from its neighbours.
    pub id: usize,
    /// What its first line starts with: `> `, `- ` or `1. `.
    pub marker: String,
}

impl Container {
    pub fn is_item(&self) -> bool {
        self.marker != "> "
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

    pub fn markup(&self, dialect: Dialect) -> String {
        match self {
            Self::Paragraph(text) => text.markup(dialect, Setting::Paragraph),
            Self::Heading(level, text) => {
                format!("{} {}", "#".repeat(*level), text.markup(dialect, Setting::Heading))
            }
            Self::Code { language, code } => {
                let fence = "`".repeat(longest_backtick_run(code).max(2) + 1);
                let code = dialect.defuse_code(code.strip_suffix('\n').unwrap_or(code));
                format!("{fence}{language}\n{code}\n{fence}")
            }
            Self::Table { columns, header, rows } => {
                let line = |row: &Row| {
                    let cells = row.iter().map(|cell| cell.markup(dialect, Setting::Cell));
                    format!("| {} |", cells.collect::<Vec<_>>().join(" | "))
                };
                let rule = columns.iter().map(|alignment| match alignment {
                    Alignment::None => "---",
                    Alignment::Left => ":--",
                    Alignment::Center => ":-:",
                    Alignment::Right => "--:",
                });
                let rule = format!("| {} |", rule.collect::<Vec<_>>().join(" | "));
                let lines = [line(header), rule].into_iter().chain(rows.iter().map(line));
                lines.collect::<Vec<_>>().join("\n")
            }
            // Dashes would merge with the marker of a list item.
            Self::Rule => "***".to_owned(),
        }
    }

    pub fn plain(&self) -> String {
        match self {
            Self::Paragraph(text) | Self::Heading(_, text) => text.plain(),
            Self::Code { code, .. } => code.clone(),
            Self::Table { header, rows, .. } => table_as_lines(header, rows).plain(),
            Self::Rule => "—".to_owned(),
        }
    }
}

pub fn table_as_lines(header: &Row, rows: &[Row]) -> Inline {
    let mut lines = Inline::default();
    for row in [header].into_iter().chain(rows) {
        for (column, cell) in row.iter().enumerate() {
            lines.append(cell);
            lines.push(if column + 1 < row.len() { " | " } else { "\n" }, false, &[]);
        }
    }
    lines
}
