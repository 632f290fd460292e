//! Tests `web_fetch` and `web_search`, against servers that each test starts on loopback.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{Query, Request},
    http::{HeaderMap, header::CONTENT_TYPE},
    response::{Html, Redirect},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{
    rig::{
        World, assert_has,
        model::{answers, calls},
    },
    workspace::results_of,
};

type Parameters = Query<HashMap<String, String>>;

const PAGE: &str = "<html><title>Leave</title><script>if (a < b) { steal('</p>') }</script><nav><a href=/x>Menu</a></nav>\
    <h2>Days &amp; rules</h2><p>You   get\n<b>25</b> days. See <a href='/more?a=1'>more</a>.<ul><li><p>One<li>Two</ul>\
    <div hidden><div>unseen</div>unseen</div><pre>a\n  b</pre><table><tr><td>x<td>y</table>";

struct Site {
    host: String,
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site =
            Self { host: listener.local_addr().unwrap().to_string(), visits: Arc::default() };
        let hit = |text: &str| json!([{"title": "Leave", "url": "https://hr.example/leave?y=1", "content": text, "description": text}]);
        let endless = || {
            Body::from_stream(futures::stream::repeat_with(|| {
                Ok::<_, std::io::Error>(vec![b'a'; 1 << 16])
            }))
        };
        let gbk = encoding_rs::GBK.encode("<meta charset=gbk><p>年假二十五天").0.into_owned();
        let visits = site.visits.clone();
        let routes = Router::new()
            .route("/page", get(Html(PAGE)))
            .route("/gbk", get(([(CONTENT_TYPE, "text/html")], gbk)))
            .route("/deep", get(Html("<div>".repeat(100_000) + "bottom")))
            .route("/file.pdf", get(([(CONTENT_TYPE, "application/pdf")], "%PDF-1.7")))
            .route("/endless", get(async move || endless()))
            .route("/loop", get(Redirect::to("/loop")))
            .route("/go", get(async |Query(query): Parameters| Redirect::to(&query["to"])))
            .route("/search", get(async move |Query(query): Parameters| Json(json!({"results": hit(&format!("{} as {}", query["q"], query["format"]))}))))
            .route("/search", post(async move |headers: HeaderMap, Json(body): Json<Value>| {
                assert_eq!(headers["authorization"], "Bearer search-key-123");
                Json(json!({"results": hit(body["query"].as_str().unwrap())}))
            }))
            .route("/res/v1/web/search", get(async move |headers: HeaderMap, Query(query): Parameters| {
                assert_eq!(headers["x-subscription-token"], "search-key-123");
                Json(json!({"web": {"results": hit(&format!("<strong>{}</strong>", query["q"].replace('&', "&amp;")))}}))
            }))
            .layer(axum::middleware::map_request(move |request: Request| {
                visits.lock().push(request.uri().to_string());
                async { request }
            }));
        tokio::spawn(axum::serve(listener, routes).into_future());
        site
    }

    fn fetch(&self, path: &str) -> (&'static str, Value) {
        ("web_fetch", json!({"url": format!("http://{}{path}", self.host)}))
    }
}

async fn world_listing(site: &Site) -> World {
    let world = World::new().await;
    world.configure(&format!("web.allow_hosts = [{:?}]", site.host));
    world
}

#[tokio::test]
async fn a_page_of_a_listed_host_comes_back_as_readable_text_without_a_card() {
    let site = Site::start().await;
    let world = world_listing(&site).await;

    let results = results_of(
        &world,
        &["/go?to=/page", "/gbk", "/deep", "/file.pdf"].map(|path| site.fetch(path)),
    )
    .await;
    let text = format!(
        "Leave\n\n## Days & rules\n\nYou get 25 days. See more (http://{}/more?a=1).\n\n- One\n- Two\n\n```\na\n  b\n```\n\n| x | y",
        site.host
    );
    assert_has!(results[0], "<untrusted source=\"web_fetch\">", &text);
    assert_has!(results[1], "年假二十五天");
    assert_has!(results[2], "bottom");
    assert_has!(results[3], "8 bytes are saved at /workspace/");
}

#[tokio::test]
async fn size_and_redirects_are_bounded() {
    let site = Site::start().await;
    let results = results_of(
        &world_listing(&site).await,
        &["/endless", "/loop", "/missing"].map(|path| site.fetch(path)),
    )
    .await;
    ["over 10 MiB", "more than 5 times", "404"]
        .iter()
        .zip(results)
        .for_each(|(why, result)| assert_has!(result, why));
}

#[tokio::test]
async fn a_local_server_that_is_not_listed_is_never_reached_by_address_name_or_redirect() {
    let (listed, private) = (Site::start().await, Site::start().await);
    let world = world_listing(&listed).await;
    world.configure(r#"policy = [{ tool = "web_fetch", action = "allow" }]"#);
    let port = private.host.split_once(':').unwrap().1;
    let spellings = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]
        .map(|host| format!("http://{host}:{port}/page"));
    let mut urls: Vec<_> = spellings
        .iter()
        .cloned()
        .chain(spellings.iter().map(|url| format!("http://{}/go?to={url}", listed.host)))
        .collect();
    urls.push(format!("file://{}", world.path("teamhand.toml").display()));

    for url in &urls {
        world.model.script([calls("web_fetch", json!({"url": url})), answers("No.")]);
        world.ask(&format!("read {url}")).await;
        let request = world.model.last_request();
        assert!(
            ["private or local network", "only http and https"]
                .iter()
                .any(|why| request.last_text().contains(why)),
            "{url}: {}",
            request.last_text()
        );
    }
    assert_eq!(*private.visits.lock(), [""; 0]);
}

#[tokio::test]
async fn only_a_url_that_the_person_typed_goes_without_a_card() {
    let (world, site) = (World::new().await, Site::start().await);
    // By name it is not known to be local until the call runs, which is after any card.
    let typed = format!("http://{}/page", site.host.replace("127.0.0.1", "localhost"));
    world.model.script([
        calls("web_fetch", json!({"url": typed})),
        calls("web_fetch", json!({"url": format!("{typed}?salary=7000")})),
    ]);

    let shown = world.chat(&[format!("请看（{typed}）, or [this]({typed}).")]).await;
    assert!(shown.matches("Asked by").count() == 1 && shown.contains("salary=7000\n"), "{shown}");
    assert_has!(world.model.last_request().last_text(), "could not be fetched");
}

#[tokio::test]
async fn a_redirect_is_no_way_round_a_rule_on_the_url() {
    let site = Site::start().await;
    let world = world_listing(&site).await;
    world.configure(
        r#"policy = [{ tool = "web_fetch", arguments.url = "*/page", action = "deny" }]"#,
    );

    assert_has!(
        results_of(&world, &[site.fetch("/go?to=/page&x")]).await[0],
        "needs a call of its own"
    );
    assert_eq!(site.visits.lock().len(), 1);
}

#[tokio::test]
async fn a_rule_on_a_url_holds_however_that_is_spelled() {
    let site = Site::start().await;
    let world = world_listing(&site).await;
    world.configure(&format!(
        r#"policy = [{{ tool = "web_fetch", arguments.url = "http://{}/page*", action = "deny" }}]"#,
        site.host
    ));
    let by_number = format!("http://{}/page", site.host.replace("127.0.0.1", "2130706433"));

    let steps =
        [site.fetch("/x/../page"), site.fetch("\\page"), ("web_fetch", json!({"url": by_number}))];
    results_of(&world, &steps)
        .await
        .iter()
        .for_each(|result| assert_has!(result, "policy forbids"));
    assert_eq!(*site.visits.lock(), [""; 0]);
}

#[tokio::test]
async fn each_search_service_is_asked_in_its_own_way_and_only_once_one_is_configured() {
    let (world, site) = (World::new().await, Site::start().await);
    let search = [("web_search", json!({"query": "年假 & leave"}))];
    assert_has!(results_of(&world, &search).await[0], "no tool named web_search");

    for provider in ["searxng", "brave", "tavily"] {
        world.configure(&format!("web.search = {{ provider = {provider:?}, url = 'http://{}/', api_key = 'search-key-123' }}", site.host));
        assert_has!(
            results_of(&world, &search).await[0],
            "Leave\nhttps://hr.example/leave?y=1\n年假 & leave"
        );
    }
    assert_eq!(
        world.events("urls_found").await[0]["urls"],
        json!(["https://hr.example/leave?y=1"])
    );
}
