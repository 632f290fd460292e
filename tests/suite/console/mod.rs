//! Tests the web console, over HTTP and in a real browser. This file has the HTTP client that the
//! tests share.

mod browser;
mod chatting;
mod closed;
mod marking;
mod signing_in;

use reqwest::{Client, Method, RequestBuilder, header, multipart, redirect::Policy};

use crate::rig::{World, bot::Bot, chat::Chat, platforms::next_where};

/// A browser without scripts.
#[derive(Clone)]
pub struct Tab {
    origin: String,
    cookie: String,
}

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub headers: header::HeaderMap,
    pub body: String,
}

impl Page {
    async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self {
            status,
            headers,
            body: String::from_utf8_lossy(&response.bytes().await.unwrap()).into(),
        }
    }

    /// The first group of each match.
    pub fn all(&self, pattern: &str) -> Vec<String> {
        regex::Regex::new(pattern)
            .unwrap()
            .captures_iter(&self.body)
            .map(|it| it[1].to_owned())
            .collect()
    }

    pub fn button(&self, label: &str) -> String {
        let values = self.all(&format!(r#"name="value" value="([^"]+)">{label}<"#));
        values.first().unwrap_or_else(|| panic!("there is no {label} on {}", self.body)).clone()
    }
}

impl Tab {
    pub async fn signed_out(bot: &Bot) -> Self {
        Self { origin: bot.logs("listening on ").await, cookie: String::new() }
    }

    /// With a link from the command line.
    pub async fn of(world: &World, bot: &Bot, person: &str) -> Self {
        let printed = world.run(&["console", person], "").await;
        assert!(printed.succeeded, "{printed:#?}");
        Self::signed_out(bot).await.using(&printed.stdout).await.unwrap()
    }

    /// None if the link is refused.
    async fn using(&self, link: &str) -> Option<Self> {
        let page = self.post("sign-in", &[("code", &code_in(link))]).await;
        let cookie =
            page.headers.get(header::SET_COOKIE)?.to_str().unwrap().split(';').next()?.into();
        Some(Self { cookie, ..self.clone() })
    }

    /// A path without a slash is the name of a page.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
        let folder = if path.starts_with('/') { "" } else { "/console/" };
        let request =
            client.build().unwrap().request(method, format!("{}{folder}{path}", self.origin));
        request.header(header::COOKIE, &self.cookie)
    }

    fn posting(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path).header(header::ORIGIN, &self.origin)
    }

    pub async fn get(&self, path: &str) -> Page {
        Page::of(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, form: &[(&str, &str)]) -> Page {
        Page::of(self.posting(path).form(form)).await
    }

    pub async fn press(&self, value: &str) -> Page {
        self.post("press", &[("back", "approvals"), ("value", value)]).await
    }

    /// Presses a button that opens a form, and returns the form's page.
    pub async fn open_form(&self, value: &str) -> Page {
        self.get(self.press(value).await.headers[header::LOCATION].to_str().unwrap()).await
    }

    pub async fn send(&self, form: multipart::Form) -> Page {
        Page::of(self.posting("chat").multipart(form)).await
    }

    /// Returns once the bot has come to rest.
    pub async fn say(&self, world: &World, text: &str) {
        assert_eq!(
            self.send(multipart::Form::new().text("text", text.to_owned())).await.status,
            303
        );
        world.settled().await;
    }

    /// Newest first.
    async fn runs(&self) -> Vec<String> {
        self.get("runs").await.all(r#"href="run\?id=(\w+)""#)
    }
}

fn code_in(link: &str) -> String {
    link.split_once("code=").unwrap().1.chars().take_while(char::is_ascii_alphanumeric).collect()
}

async fn link_by_dm(chat: &dyn Chat, who: &str) -> String {
    next_where(chat, &chat.dm_of(who), |post| post.text.contains("sign-in?code=")).await.text
}

fn with_file(text: &str, name: &str, content: impl Into<Vec<u8>>) -> multipart::Form {
    let file = multipart::Part::bytes(content.into()).file_name(name.to_owned());
    multipart::Form::new().text("text", text.to_owned()).part("file", file)
}
