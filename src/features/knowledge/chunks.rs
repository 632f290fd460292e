//! Cuts Markdown into chunks along its structure. No chunk crosses a heading or a page.

use std::{ops::Range, sync::LazyLock};

use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;
use teamhand_text::one_line;

use super::DocumentInfo;
use crate::text::{LineIndex, pattern, tokens};

/// The target size of a chunk. With its heading, it must fit a small embedding model's 512 tokens.
const CHUNK_TOKENS: u64 = 300;
/// Limits the table header repeated in each chunk. A wide table's header makes its chunks larger.
const MAX_TABLE_HEADER_TOKENS: u64 = 600;
/// A longer heading is treated as a paragraph with a rule under it.
const MAX_HEADING_BYTES: usize = 300;
/// Limits the line range that a chunk names. In a longer section, it is the lines around the chunk.
const MAX_LINES: usize = 160;
const BREAKS: [&[&str]; 4] =
    [&["\n\n"], &["\n"], &[". ", "? ", "! ", "。", "？", "！"], &[" ", "；", "，", "、"]];

#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// The headings above it, as in `Leave > Sick leave`.
    pub heading: String,
    pub page: Option<u32>,
    /// Its section, in `read_file`'s lines.
    pub first_line: usize,
    pub line_count: usize,
    pub text: String,
}

impl Chunk {
    /// Returns the text that is embedded and reranked.
    pub fn embedding_text(heading: &str, text: &str) -> String {
        [heading, text].join("\n").trim().to_owned()
    }

    /// Returns the text for the keyword index, with the file's name unless that is only a number.
    pub fn keywords(&self, of: &DocumentInfo) -> String {
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z]{3}|[^\x00-\x7f]"));
        let file = of.name.rsplit('/').next().unwrap_or_default();
        let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
        [if WORD.is_match(stem) { stem } else { "" }, &self.heading, &self.text].join("\n")
    }
}

struct Block {
    span: Range<usize>,
    page: Option<u32>,
    heading: Option<(usize, String)>,
}

/// Splits a document into chunks. In plain text `#` starts no heading, as it may start a comment.
pub fn split(name: &str, markdown: &str) -> Vec<Chunk> {
    let (mut blocks, lines) = (blocks(markdown), LineIndex::of(markdown));
    if [".txt", ".text", ".log"].iter().any(|end| name.to_ascii_lowercase().ends_with(end)) {
        for block in blocks.iter_mut().filter(|it| markdown[it.span.clone()].starts_with('#')) {
            block.heading = None;
        }
    }
    let line_of = |at: usize| lines.line_at(markdown, at);
    let (mut chunks, mut above) = (Vec::new(), Vec::<&(usize, String)>::new());
    let sections = Vec::from_iter(blocks.chunk_by(|_, next| next.heading.is_none()));
    for (nth, section) in sections.iter().enumerate() {
        let (first, later) = (&section[0], sections[nth + 1..].iter().map(|section| &section[0]));
        let level = |block: &Block| block.heading.as_ref().map_or(usize::MAX, |(level, _)| *level);
        above.retain(|(higher, _)| *higher < level(first));
        above.extend(&first.heading);
        let heading = above.iter().map(|(_, title)| title).join(" > ");
        let end = later.clone().find(|next| level(next) <= level(first));
        let last_line = end.map_or(lines.count(), |next| line_of(next.span.start) - 1);
        let first_line = line_of(first.span.start);

        let body = &section[usize::from(first.heading.is_some())..];
        let pages = body.chunk_by(|a, b| a.page == b.page);
        let mut pieces = Vec::from_iter(pages.flat_map(|blocks| pack(markdown, blocks)));
        pieces.retain(|piece| piece.text.contains(char::is_alphanumeric));
        let has_subsections = later.clone().next().is_some_and(|next| level(next) > level(first));
        if let (Some((_, title)), true) = (&first.heading, pieces.is_empty() && !has_subsections) {
            pieces.push(Piece { start: first.span.start, page: first.page, text: title.clone() });
        }
        chunks.extend(pieces.into_iter().map(|Piece { start, page, text }| {
            let latest = (last_line + 1).saturating_sub(MAX_LINES);
            let from = line_of(start).saturating_sub(MAX_LINES / 3).min(latest).max(first_line);
            let line_count = (last_line + 1).saturating_sub(from).clamp(1, MAX_LINES);
            Chunk { heading: heading.clone(), page, first_line: from, line_count, text }
        }));
    }
    chunks
}

/// Parses the top-level blocks. Each reaches to the next, so nothing between them is lost.
fn blocks(markdown: &str) -> Vec<Block> {
    static PAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^<!-- Page (\d{1,6}) -->$"));
    let (mut all, mut start, mut page) = (Vec::new(), 0, None);
    for mark in PAGE.captures_iter(markdown) {
        all.extend(blocks_of_page(markdown, start..mark.get_match().start(), page));
        (start, page) = (mark.get_match().end(), mark[1].parse().ok());
    }
    all.extend(blocks_of_page(markdown, start..markdown.len(), page));
    all.retain(|block| {
        let text = markdown[block.span.clone()].trim();
        !text.is_empty() && !teamhand_documents::is_placeholder(text)
    });
    all
}

fn blocks_of_page(markdown: &str, span: Range<usize>, page: Option<u32>) -> Vec<Block> {
    // Only the start of a file has front matter.
    let front_matter = match span.start {
        0 if markdown.starts_with("---\n") => Options::ENABLE_YAML_STYLE_METADATA_BLOCKS,
        _ => Options::empty(),
    };
    let options = front_matter | Options::ENABLE_TABLES;
    let (mut blocks, mut depth) = (vec![Block { span: span.clone(), page, heading: None }], 0);
    for (event, at) in Parser::new_ext(&markdown[span.clone()], options).into_offset_iter() {
        let Some(last) = blocks.last_mut() else { break };
        match event {
            Event::Start(tag) if depth == 0 => {
                let heading = match tag {
                    Tag::Heading { level, .. } if at.len() <= MAX_HEADING_BYTES => {
                        Some((level as usize, String::new()))
                    }
                    _ => None,
                };
                let start = span.start + at.start;
                let end = if heading.is_some() { span.start + at.end } else { span.end };
                last.span.end = start;
                blocks.push(Block { span: start..end, page, heading });
                depth += 1;
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => {
                depth -= 1;
                if let (0, Some((_, title))) = (depth, &mut last.heading) {
                    *title = one_line(title, MAX_HEADING_BYTES);
                    let rest = last.span.end..span.end;
                    blocks.push(Block { span: rest, page, heading: None });
                }
            }
            Event::Text(text) | Event::Code(text) => {
                last.heading.iter_mut().for_each(|(_, title)| *title += &text);
            }
            Event::SoftBreak => last.heading.iter_mut().for_each(|(_, title)| title.push(' ')),
            _ => {}
        }
    }
    blocks
}

struct Piece {
    start: usize,
    page: Option<u32>,
    text: String,
}

/// Joins small blocks and cuts large ones. Each part of a table gets its header.
fn pack(markdown: &str, blocks: &[Block]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for block in blocks {
        let whole = markdown[block.span.clone()].trim_end();
        let header = tokens::head(table_header(whole), MAX_TABLE_HEADER_TOKENS);
        let mut rest = whole.trim_start_matches('\n');
        while !rest.is_empty() {
            let done = &whole[..whole.len() - rest.len()];
            let start = block.span.start + done.len();
            let prefix = table_prefix(header, done);
            let max_tokens = CHUNK_TOKENS - tokens::in_text(&prefix).min(CHUNK_TOKENS / 2);
            let part = up_to_a_break(rest, max_tokens);
            rest = &rest[part.len()..];
            let text = prefix + part.trim_matches('\n').trim_end();
            let fits = |last: &str| tokens::in_text(last) + tokens::in_text(&text) < CHUNK_TOKENS;
            match pieces.last_mut() {
                Some(last) if fits(&last.text) => last.text.extend(["\n\n", &text]),
                _ => pieces.push(Piece { start, page: block.page, text }),
            }
        }
    }
    pieces
}

/// Returns the prefix for a later part of a table: its header and, where a row was cut, that row's
/// first cell and an empty cell for each that is done.
fn table_prefix(header: &str, done: &str) -> String {
    if header.is_empty() || done.len() < header.len() {
        return String::new();
    }
    let row = &done[done.rfind('\n').map_or(0, |end| end + 1)..];
    let mut cells = row.split('|').skip(1);
    let resumed = cells.next().map(|first| {
        format!("|{}{} … ", tokens::head(first, 20), "|".repeat(cells.count().min(200)))
    });
    format!("{}\n{}", header.trim_end(), resumed.unwrap_or_default())
}

/// Returns a table's header lines, or nothing if the block is no table.
fn table_header(block: &str) -> &str {
    let mut lines = block.split_inclusive('\n').take_while(|line| line.starts_with('|'));
    let names = lines.next().unwrap_or_default();
    let rule = lines.next().filter(|line| line.chars().all(|c| "|-: \n".contains(c)));
    &block[..names.len() + rule.map_or(0, str::len)]
}

fn up_to_a_break(text: &str, max_tokens: u64) -> &str {
    let fitting = tokens::head(text, max_tokens);
    let after_last = |marks: &[&str]| {
        let ends = marks.iter().filter_map(|mark| Some(fitting.rfind(mark)? + mark.len()));
        ends.max().filter(|end| *end > fitting.len() / 3)
    };
    match BREAKS.into_iter().find_map(after_last) {
        Some(end) if fitting.len() < text.len() => &fitting[..end],
        _ => fitting,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const PARTS: [&str; 16] = [
        "# ",
        "### ",
        "\n",
        "\n\n",
        "\n---\n",
        "```",
        "| ",
        "- ",
        "> ",
        "[a]: ",
        "。",
        "    ",
        "\n<!-- Page 2 -->\n",
        "<div>",
        "\n|---|---|\n",
        "年假",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_word_is_lost_and_each_chunk_is_small_and_inside_the_lines_that_it_names(
            parts in prop::collection::vec((0..PARTS.len(), prop_oneof![8 => 0..3usize, 1 => 0..400usize]), 0..40),
        ) {
            let mut words = (0..).map(|n| format!("w{n}x "));
            let markdown = String::from_iter(parts.iter().map(|(part, count)| {
                PARTS[*part].to_owned() + &String::from_iter(words.by_ref().take(*count))
            }));
            let chunks = split("a.md", &markdown);
            let word = pattern(r"w\d+x");
            let all = String::from_iter(chunks.iter().map(|it| Chunk::embedding_text(&it.heading, &it.text) + " "));
            let kept = std::collections::HashSet::<_>::from_iter(word.find_iter(&all).map(|it| it.as_str()));
            prop_assert_eq!(kept.len(), word.find_iter(&markdown).count());
            for Chunk { text, first_line, line_count, .. } in &chunks {
                let header = if text.starts_with('|') { MAX_TABLE_HEADER_TOKENS } else { 0 };
                prop_assert!(tokens::in_text(text) <= CHUNK_TOKENS + header + 1);
                let (first, max_lines) = (*first_line, *line_count);
                let request = crate::text::pages::PageRequest { first, max_lines, tokens: u64::MAX };
                let (section, _) = LineIndex::of(&markdown).page(&markdown, request);
                let last = word.find_iter(text).last();
                prop_assert!(last.is_none_or(|word| section.contains(word.as_str())));
            }
        }
    }
}
