//! Which tools a rule's `tool` pattern covers.
//!
//! A rule that allows covers only the tools that it names in full. A restriction (`ask` or `deny`)
//! also covers the tools that it may have been meant for, so that a typo never lets a call through.

use wildmatch::WildMatch;

use crate::engine::tools::{
    Tool,
    registry::{bare_name, is_of_server},
};

#[derive(Clone, Debug)]
pub struct ToolPattern {
    pub glob: WildMatch,
    /// The pattern in lower case.
    text: String,
}

/// What a restriction covers while its pattern matches no tool.
#[derive(Clone, Copy, Debug)]
pub enum Fallback {
    /// The pattern's tool may yet be listed, so it covers only tools with nearly that name.
    SimilarNames,
    /// The pattern is certainly wrong, so it also covers every tool of the servers that it could
    /// refer to.
    WholeServers,
}

impl ToolPattern {
    pub fn new(text: &str) -> Self {
        Self { glob: WildMatch::new_case_insensitive(text), text: text.to_lowercase() }
    }

    pub fn has_server_part(&self) -> bool {
        self.text.contains("__")
    }

    /// The one server that it names, if it names one without wildcards.
    pub fn server(&self) -> Option<&str> {
        let (server, _) = self.text.split_once("__")?;
        (!server.contains(['*', '?'])).then_some(server)
    }

    pub fn matches_in_full(&self, tool: &Tool) -> bool {
        tool.matches(&self.glob)
    }

    /// Whether it is an MCP tool's name without the server.
    pub fn matches_bare(&self, tool: &Tool) -> bool {
        !self.has_server_part() && bare_names(tool).any(|name| self.glob.matches(name))
    }

    pub fn matches_any<'t>(&self, mut tools: impl Iterator<Item = &'t Tool>) -> bool {
        tools.any(|tool| self.matches_in_full(tool) || self.matches_bare(tool))
    }

    pub fn may_mean(&self, tool: &Tool, fallback: Fallback) -> bool {
        let is_in_range = match self.server() {
            Some(server) => is_of_server(tool.name(), server),
            None => bare_name(tool.name()).is_some(),
        };
        (matches!(fallback, Fallback::WholeServers) && is_in_range)
            || is_similar(&self.text, tool.name())
            || (!self.has_server_part() && bare_names(tool).any(|it| is_similar(&self.text, it)))
    }
}

fn bare_names(tool: &Tool) -> impl Iterator<Item = &str> {
    [tool.name(), &tool.given_name].into_iter().filter_map(bare_name)
}

/// Whether a typing error or two in the pattern would explain why it does not match the name.
/// This is the edit distance with transpositions, in which wildcards match for free.
fn is_similar(pattern: &str, name: &str) -> bool {
    let max_edits = match pattern.chars().filter(|c| !matches!(c, '*' | '?')).count() {
        0..6 => 0,
        6..16 => 1,
        16.. => 2,
    };
    let [pattern, name] = [pattern, name].map(with_one_separator);
    let mut edits = vec![Vec::from_iter(0..=name.len())];
    for (i, &wanted) in pattern.iter().enumerate() {
        let above = &edits[i];
        let mut row = vec![above[0] + usize::from(wanted != '*')];
        for (j, &found) in name.iter().enumerate() {
            let replaced = above[j] + usize::from(wanted != found && wanted != '?');
            let least = replaced.min(above[j + 1] + 1).min(row[j] + 1);
            row.push(match wanted {
                '*' => above[j + 1].min(row[j]),
                _ if i > 0 && j > 0 && wanted == name[j - 1] && pattern[i - 1] == found => {
                    least.min(edits[i - 1][j - 1] + 1)
                }
                _ => least,
            });
        }
        edits.push(row);
    }
    edits[pattern.len()][name.len()] <= max_edits
}

/// Normalises a name: lower case, with `_` for each run of the marks that people put between a
/// server and its tool.
fn with_one_separator(text: &str) -> Vec<char> {
    let mut plain = Vec::from_iter(text.to_lowercase().replace(['.', '/', ':', '-'], "_").chars());
    plain.dedup_by(|next, last| *next == '_' && *last == '_');
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_similar_only_within_a_typing_error() {
        let cases = [
            ("shpo__order_*", "shop__order_get", true),
            ("shpo__*", "shop__order_get", true),
            ("shop.order_delete", "shop__order_delete", true),
            ("*_delte_*", "crm__user_delete_all", true),
            ("erp.refund", "erp__refund", true),
            ("erp/*", "erp__refund", true),
            ("web_fech", "web_fetch", true),
            ("order_delete", "order_create", false),
            ("erp__*", "crm__user_get", false),
            ("rm*", "read_file", false),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(is_similar(pattern, name), expected, "{pattern} and {name}");
        }
    }
}
