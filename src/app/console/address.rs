//! The address of one of the console's pages. Forms name the page to go back to, and since the
//! client may name anything, only such an address is ever redirected to.

use std::fmt;

use axum::response::Redirect;
use url::form_urlencoded;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    page: String,
    query: Vec<(String, String)>,
}

impl Address {
    /// Reads a page's name with any query. Anything else stands for the chat.
    pub fn parse(text: &str) -> Self {
        let (page, query) = text.split_once('?').unwrap_or((text, ""));
        if page.is_empty() || !page.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') {
            return Self::parse("chat");
        }
        let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Self { page: page.into(), query }
    }

    pub fn page(&self) -> &str {
        &self.page
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Sets a parameter. An empty value removes it.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        self.query.retain(|(key, _)| key != name);
        self.query.extend((!value.is_empty()).then(|| (name.into(), value)));
        self
    }

    /// The same query on another page.
    pub fn on_page(self, page: &str) -> Self {
        Self { query: self.query, ..Self::parse(page) }
    }

    /// The address of the card on this page that has the id `anchor`.
    pub fn at(&self, anchor: &str) -> String {
        let is_plain = anchor.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if is_plain && !anchor.is_empty() { format!("{self}#{anchor}") } else { self.to_string() }
    }

    pub fn redirect(&self) -> Redirect {
        Redirect::to(&self.to_string())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        write!(f, "{}{}{query}", self.page, if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_page_of_the_console_is_an_address() {
        for (given, address) in [
            ("runs?q=%C3%BCber+a&skip=50", "runs?q=%C3%BCber+a&skip=50"),
            ("run?id=a\r\nb#c", "run?id=a%0D%0Ab%23c"),
            ("//other.example", "chat"),
            ("https://other.example?a", "chat"),
            ("../metrics", "chat"),
            ("", "chat"),
        ] {
            assert_eq!(Address::parse(given).to_string(), address);
        }
    }
}
