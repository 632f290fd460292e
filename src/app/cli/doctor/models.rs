//! Sends each model one tiny request with a tool, and checks that it has any price a budget needs.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::json;
use teamhand_llm::{Endpoint, ErrorClass, Message, Reply, Request, ToolSpec};

use super::{CheckResult, Installation, finding::Finding};
use crate::{app::runtime::check_price, domain::random_code};

pub const TIMEOUT_REMEDY: &str = "Check that it is running and not overloaded";

pub async fn check(installation: &Installation) -> CheckResult {
    let priced = |endpoint| check_price(&installation.settings, &endpoint).map(|()| endpoint);
    let endpoints = installation.settings.chat_endpoints().into_iter();
    let checks = endpoints.map(async |(subject, endpoint)| match endpoint.and_then(priced) {
        Ok(endpoint) => try_model(installation, &subject, &endpoint).await,
        Err(error) => Finding::failed(&subject, error),
    });
    Ok(join_all(checks).await)
}

async fn try_model(installation: &Installation, subject: &str, endpoint: &Endpoint) -> Finding {
    let name = format!("{} at {}", endpoint.name, endpoint.address());
    match installation.with_timeout(TIMEOUT_REMEDY, ping(endpoint)).await.flatten() {
        Ok(reply) if reply.message.calls.is_empty() => Finding::warning(
            subject,
            format!(
                "{name} answers, but did not call the tool that it was asked to. Choose a model \
                 that calls tools, or turn tool calling on in its server."
            ),
        ),
        Ok(_) => Finding::ok(subject, format!("{name} answers and calls tools")),
        Err(cause) => Finding::failed(subject, format!("{}: {cause}", endpoint.name)),
    }
}

async fn ping(endpoint: &Endpoint) -> Result<Reply, String> {
    let model = teamhand_llm::connect(endpoint.clone()).map_err(|error| format!("{error:#}"))?;
    let tool = ToolSpec {
        name: "ping".into(),
        description: "Tests the connection.".into(),
        parameters: json!({
            "type": "object",
            "properties": { "text": { "type": "string" } },
            "required": ["text"],
        }),
    };
    let request = Request {
        system: "This is a connection test.",
        tools: &[Arc::new(tool)],
        messages: vec![Message::user("Call the ping tool with the text \"hi\".".into())].into(),
        cache_key: &random_code(16),
    };
    let reply = model.complete(request, &mut |_| {}).await;
    reply.map_err(|it| format!("{}. {}", it.detail.trim_end_matches('.'), remedy(it.class)))
}

fn remedy(class: ErrorClass) -> &'static str {
    match class {
        ErrorClass::Auth => "The key was refused: check `api_key` and the variable that it reads.",
        ErrorClass::Billing => "The account is out of credit or quota: top it up.",
        ErrorClass::ModelMissing => "Check `name` and `base_url`.",
        ErrorClass::Unreachable => "Check that the server is running, and `base_url`.",
        ErrorClass::RateLimit | ErrorClass::Overloaded => "Try again in a few minutes.",
        ErrorClass::Interrupted => "Try again, or raise `timeout_seconds`.",
        ErrorClass::Overflow => "Set `context_window` to the model's real window.",
        ErrorClass::ContentFilter | ErrorClass::BadRequest => {
            "Check `api` and `extra_body`, and that the model takes tools."
        }
    }
}
