//! Middleware that protects the console from other sites: against DNS rebinding, forged forms,
//! framing and injected scripts. It also sets the language, and gives bare errors a page.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use url::{Host, Url};

use super::{Console, frame::is_from_script};

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, browsers would not send the origin of our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let (ui, is_from_script) = (console.ui(&parts), is_from_script(&parts.headers));
    let request = Request::from_parts(parts, body);
    let mut response = match check(&console.public_url, &request) {
        // Reading posts nothing to anybody else, so all of it can be in the reader's language.
        Ok(()) if request.method().is_safe() => ui.locale.scope(next.run(request)).await,
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if !is_from_script {
        response = ui.with_error_page(response);
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(public_url: &Url, request: &Request) -> Result<(), (StatusCode, &'static str)> {
    let headers = request.headers();
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_ours = |requested: &Url| match requested.host() {
        host if host == public_url.host() => true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let requested = Url::parse(&format!("http://{}", text(header::HOST)));
    let Some(requested) = requested.ok().filter(is_ours) else {
        let remedy = "The console is not served under this name. Set http.public_url to the address that people use.\n";
        return Err((StatusCode::MISDIRECTED_REQUEST, remedy));
    };
    let is_from = |url: &Url| url.origin().ascii_serialization() == text(header::ORIGIN);
    // Under a public name, a page that came without TLS is not ours.
    let is_from_us =
        is_from(public_url) || requested.host() != public_url.host() && is_from(&requested);
    let is_allowed = request.method().is_safe() || is_from_us;
    let refusal =
        "This did not come from a page at the console's address, which is http.public_url.\n";
    if is_allowed { Ok(()) } else { Err((StatusCode::FORBIDDEN, refusal)) }
}
