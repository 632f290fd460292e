//! Removes from an answer's free-form source lists each file or URL that the model was never shown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)(?P<open> ?[\[(（【](?:sources?|来源|出处)[:：])(?P<inside>[^\])）】\n]*)(?P<close>[\])）】])",
        r"|(?P<stop>[.!?。！？])?(?P<label>(?:\n*^[#*_> ]*| *[*_]*)",
        r"(?:sources?|references?|(?:资料)?来源|出处|参考(?:资料)?)[*_]*(?:[:：][*_]*|$))",
        r"(?P<line>.*)(?P<list>(?:\n+ *(?:[-*•]|\[?[0-9]+[.)\]]) .*)*)",
    ))
});
static DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)https?://[^\s<>`)\]]*[\w/]|[\w.-]+\.(?:md|txt|html?|pdf|docx?|csv|xlsx?)(?-u:\b)")
});

/// Returns the answer without invented sources. `shown` is all that the model was given, and
/// `retrieved` the names of the documents among that.
pub fn without_false_citations(answer: &str, shown: &[&str], retrieved: &[&str]) -> String {
    let was_shown = |name: &str| {
        let name = name.to_lowercase();
        let is_in = |text: &&str| {
            let text = text.to_lowercase();
            text.match_indices(&name).any(|(at, _)| !text[..at].ends_with(is_in_a_name))
        };
        // Chinese has no space before a name.
        let ends_with = |document: &&str| {
            let file = document.rsplit('/').next().unwrap_or_default().to_lowercase();
            let before = name.strip_suffix(&file).filter(|_| !file.is_empty());
            before.is_some_and(|before| !before.ends_with(is_in_a_name))
        };
        retrieved.iter().any(ends_with) || retrieved.iter().chain(shown).any(is_in)
    };
    let parts = answer.split("```").zip([true, false].into_iter().cycle());
    let checked = parts.map(
        |(part, is_prose)| if is_prose { remove_invented(part, &was_shown) } else { part.into() },
    );
    Vec::from_iter(checked).join("```")
}

fn is_in_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

fn remove_invented(prose: &str, was_shown: &impl Fn(&str) -> bool) -> String {
    let is_invented = |entry: &str| DOCUMENT.find_iter(entry).any(|it| !was_shown(it.as_str()));
    let filtered = |entries: &str, between: &[char]| {
        let kept = entries.split_inclusive(between).filter(|it| !is_invented(it));
        String::from_iter(kept).trim_end_matches(between).to_owned()
    };
    let in_line = |line: &str| match filtered(line, &[',', ';', '，', '；', '、']) {
        // What is left may be only the page of what was invented.
        rest if is_invented(line) && !DOCUMENT.is_match(&rest) => String::new(),
        rest => rest,
    };
    let checked = LABELLED.replace_all(prose, |found: &Captures| {
        let part = |name| found.name(name).map_or("", |it| it.as_str());
        // In the middle of a sentence, "source:" is only a word.
        let starts_a_line = |label: regex::Match| {
            label.start() == 0
                || label.as_str().starts_with('\n')
                || prose[..label.start()].ends_with('\n')
        };
        let is_a_label =
            found.name("stop").is_some() || found.name("label").is_none_or(starts_a_line);
        if !is_a_label || !is_invented(&found[0]) {
            return found[0].to_owned();
        }
        match in_line(part("inside")) + &in_line(part("line")) + &filtered(part("list"), &['\n']) {
            none if none.trim().is_empty() => part("stop").to_owned(),
            rest => [part("stop"), part("open"), part("label"), &rest, part("close")].concat(),
        }
    });
    checked.into()
}

#[cfg(test)]
mod tests {
    use super::without_false_citations;

    #[test]
    fn a_retrieved_url_that_ends_in_a_slash_vouches_for_no_other() {
        let retrieved = ["https://wiki.example/leave/"];
        let checked = |answer: &str| without_false_citations(answer, &[], &retrieved);
        assert_eq!(checked("Yes. Source: https://wiki.example/perks/"), "Yes.");
        let cited = "Yes. Source: https://wiki.example/leave/";
        assert_eq!(checked(cited), cited);
    }
}
