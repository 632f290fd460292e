//! The web console's shared state and HTTP routes. Every page is at `/console/NAME` and links to
//! the others by name alone, so it works under any prefix of `http.public_url`.

mod adapter;
mod address;
mod changes;
mod conversations;
mod feature;
mod figures;
mod frame;
mod guard;
mod markdown;
mod pages;
mod posts;
mod profiles;
mod requests;
mod sessions;
mod visitor;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::header::CONTENT_TYPE,
    middleware,
    response::Redirect,
    routing::{get, post},
};
use url::Url;

use self::pages::{
    admin, approvals, audit, buttons, chat, forms, news, run, runs, sending, sign_in, source,
    user_resources,
};
pub use self::{
    adapter::WebAdapter, feature::ConsoleFeature, figures::duration, sessions::issue_sign_in_link,
};
use crate::{
    app::{gateway::ChatGateway, health::Health},
    engine::tools::Toolbox,
    features::{knowledge::Knowledge, room_search::SearchPolicy, skills::SkillLibrary},
    store::Store,
    text::Locale,
};

/// The limit on a chat message together with its files.
const MAX_BODY_BYTES: usize = 50 << 20;

pub struct Console {
    pub store: Store,
    pub web: Arc<WebAdapter>,
    pub gateway: Arc<ChatGateway>,
    pub skills: SkillLibrary,
    pub knowledge: Option<Arc<Knowledge>>,
    pub health: Health,
    pub toolbox: Arc<Toolbox>,
    pub searchable: Arc<SearchPolicy>,
    pub locale: Locale,
    pub public_url: Url,
}

impl Console {
    pub fn routes(self) -> Router {
        let console = Arc::new(self);
        let asset = |kind: &'static str, text: &'static str| {
            get(move || async move { ([(CONTENT_TYPE, kind)], text) })
        };
        let style = asset("text/css; charset=utf-8", include_str!("assets/style.css"));
        let script = |text| asset("text/javascript; charset=utf-8", text);
        let chat_page = get(chat::page).post(sending::send_message);
        Router::new()
            .route("/", get(|| async { Redirect::to("console/chat") }))
            .route("/console", get(|| async { Redirect::to("console/chat") }))
            .route("/console/", get(|| async { Redirect::to("chat") }))
            .route("/console/style.css", style)
            .route("/console/console.js", script(include_str!("assets/console.js")))
            .route("/console/chat.js", script(include_str!("assets/chat.js")))
            .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
            .route("/console/sign-in", get(sign_in::offer).post(sign_in::accept))
            .route("/console/sign-out", post(sign_in::sign_out))
            .route("/console/language", post(sign_in::choose_language))
            .route("/console/chat", chat_page.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
            .route("/console/news", get(news::changes))
            .route("/console/source", get(source::show))
            .route("/console/form", get(forms::show))
            .route("/console/file", get(sending::file))
            .route("/console/press", post(buttons::press))
            .route("/console/runs", get(runs::list))
            .route("/console/run", get(run::show))
            .route("/console/approvals", get(approvals::page))
            .route("/console/memory", get(user_resources::memory))
            .route("/console/skills", get(user_resources::skills))
            .route("/console/schedules", get(user_resources::schedules))
            .route("/console/watches", get(user_resources::watches))
            .route("/console/rooms", get(user_resources::rooms))
            .route("/console/policy", get(pages::tools::policy))
            .route("/console/servers", get(pages::tools::servers))
            .route("/console/accounts", get(user_resources::accounts))
            .route("/console/overview", get(admin::overview))
            .route("/console/audit", get(audit::page))
            .route("/console/audit-export", get(audit::export))
            .route("/console/{unknown}", get(frame::unknown_page))
            .route_layer(middleware::from_fn_with_state(console.clone(), guard::guard))
            .with_state(console)
    }
}
