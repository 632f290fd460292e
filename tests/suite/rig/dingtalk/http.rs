//! The fake DingTalk's HTTP server: checks credentials, permissions, quotas and rate limits, and
//! routes each call.

use std::{collections::HashMap, io, time::Duration};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Query, Request, State as Shared},
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::Instant};

use super::{
    CLIENT_ID, CLIENT_SECRET, FakeDingTalk, media,
    state::{Call, State, Throttle},
    string,
};
use crate::rig::unreliable::RandomFault;

const MAX_CALLS_PER_SECOND: usize = 20;

pub enum Refusal {
    Api(u16, &'static str),
    /// As `oapi.dingtalk.com` refuses: with status 200.
    Errcode(i64),
    /// The call took effect, and its connection breaks.
    Lost,
}

pub type Answer = Result<Value, Refusal>;

pub const RATE_LIMITED: Refusal =
    Refusal::Api(403, "Forbidden.AccessDenied.QpsLimitForAppkeyAndApi");

pub async fn serve(ding: FakeDingTalk, listener: TcpListener) {
    let app = Router::new().fallback(handle).layer(axum::extract::DefaultBodyLimit::disable());
    axum::serve(listener, app.with_state(ding)).await.unwrap();
}

async fn handle(
    Shared(ding): Shared<FakeDingTalk>,
    Query(query): Query<HashMap<String, String>>,
    request: Request,
) -> Response {
    let (verb, path) = (request.method().to_string(), request.uri().path().to_owned());
    let parameter = |name| query.get(name).map_or("", String::as_str);
    let token = request.headers().get("x-acs-dingtalk-access-token");
    let token = token.map(|token| token.to_str().unwrap().to_owned());
    let is_json =
        request.headers().get("content-type").is_some_and(|kind| kind == "application/json");
    if ding.change(|state| state.faults.is_address_blocked) {
        return Html("<title>Blocked</title>").into_response();
    }
    let is_edit = verb == "PUT" || path.to_lowercase().ends_with("recall");
    let is_post = path.to_lowercase().contains("send");
    let answer = match (verb.as_str(), path.as_str()) {
        ("GET", "/storage/download.file") => {
            return ding.change(|state| state.serve_file(parameter("code"), token.is_some()));
        }
        ("POST", "/media/upload") => {
            let upload = media::read(request).await;
            ding.change(|state| {
                state.record(&path, Value::Null);
                state.upload(parameter("access_token"), upload)
            })
        }
        ("POST", _) if path.starts_with("/topapi/") => {
            let bytes = to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default();
            let form = url::form_urlencoded::parse(&bytes).into_owned().collect();
            ding.change(|state| {
                state.record(&path, Value::Null);
                state.look_up(&path, &form)
            })
        }
        _ => {
            let bytes = to_bytes(request.into_body(), usize::MAX).await.unwrap_or_default();
            let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            ding.change(|state| {
                state.record(&path, body.clone());
                state.require(is_json && body.is_object(), "MissingBody")?;
                let random_fault = state.faults.random_faults.draw();
                let answer = match (verb.as_str(), path.as_str()) {
                    _ if random_fault == Some(RandomFault::ServerError)
                        || is_edit && state.faults.edits_fail =>
                    {
                        Err(Refusal::Api(500, "system.error"))
                    }
                    ("POST", "/robot/sendBySession")
                        if random_fault == Some(RandomFault::Throttled) =>
                    {
                        Err(Refusal::Errcode(90018))
                    }
                    _ if random_fault == Some(RandomFault::Throttled) => Err(RATE_LIMITED),
                    ("POST", "/v1.0/oauth2/accessToken") => state.issue_token(&body),
                    ("POST", "/v1.0/gateway/connections/open") => state.issue_ticket(&body),
                    ("POST", "/robot/sendBySession") => {
                        if token.is_some() {
                            state.violated("the access token went to a webhook".into());
                        }
                        state.reply(parameter("session"), bytes.len(), &body)
                    }
                    (verb, path) => state.open_api(verb, path, token, &body),
                };
                if random_fault == Some(RandomFault::LostResponse) {
                    Err(Refusal::Lost)
                } else {
                    answer
                }
            })
        }
    };
    if let Err(Refusal::Api(status, code)) = &answer {
        ding.change(|state| state.note(format!("-- {verb} {path}: {status} {code}")));
    }
    match answer {
        Ok(_) if is_post && ding.change(|state| state.faults.garbles_posts) => {
            "{\"errc".into_response()
        }
        Ok(body) => Json(body).into_response(),
        Err(Refusal::Api(status, code)) => {
            let body = json!({"code": code, "message": "refused", "requestid": "0"});
            (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
        }
        Err(Refusal::Errcode(code)) => {
            Json(json!({"errcode": code, "errmsg": "refused"})).into_response()
        }
        Err(Refusal::Lost) => {
            let broken = futures::stream::iter([Err::<Vec<u8>, _>(io::Error::other("lost"))]);
            Body::from_stream(broken).into_response()
        }
    }
}

impl State {
    fn record(&mut self, path: &str, body: Value) {
        self.calls.push(Call { path: path.into(), body, at: Instant::now() });
    }

    /// Asking again while it is valid gives the same token.
    fn issue_token(&mut self, body: &Value) -> Answer {
        if body["appKey"] != CLIENT_ID || body["appSecret"] != CLIENT_SECRET {
            return Err(Refusal::Api(400, "invalidClientIdOrSecret"));
        }
        let fresh = self.fresh("token");
        Ok(json!({"accessToken": self.token.get_or_insert(fresh), "expireIn": 7200}))
    }

    fn open_api(&mut self, verb: &str, path: &str, token: Option<String>, body: &Value) -> Answer {
        let (permission, act): (_, fn(&mut Self, &Value) -> Answer) = match (verb, path) {
            ("POST", "/v1.0/robot/groupMessages/send") => {
                ("qyapi_robot_sendmsg", Self::send_to_group)
            }
            ("POST", "/v1.0/robot/oToMessages/batchSend") => {
                ("qyapi_robot_sendmsg", Self::send_to_people)
            }
            ("POST", "/v1.0/robot/groupMessages/recall") => {
                ("qyapi_robot_sendmsg", Self::recall_in_group)
            }
            ("POST", "/v1.0/robot/otoMessages/batchRecall") => {
                ("qyapi_robot_sendmsg", Self::recall_in_dm)
            }
            ("POST", "/v1.0/robot/messageFiles/download") => {
                ("qyapi_robot_sendmsg", Self::locate_file)
            }
            ("POST", "/v1.0/card/instances/createAndDeliver") => {
                ("Card.Instance.Write", Self::create_card)
            }
            ("PUT", "/v1.0/card/instances") => ("Card.Instance.Write", Self::update_card),
            ("PUT", "/v1.0/card/streaming") => ("Card.Streaming.Write", Self::stream_card),
            ("POST", "/v1.0/contact/users/search") => {
                ("qyapi_addresslist_search", Self::search_users)
            }
            _ => {
                self.violated(format!("no such API: {verb} {path}"));
                return Err(Refusal::Api(404, "InvalidAction.NotFound"));
            }
        };
        let is_recent = |call: &&Call| call.at.elapsed() < Duration::from_secs(1);
        let recent = self.calls.iter().rev().take_while(is_recent).filter(|call| call.path == path);
        if token.is_none() || token != self.token {
            Err(Refusal::Api(400, "InvalidAuthentication"))
        } else if self.faults.lacking_permissions.contains(permission) {
            Err(Refusal::Api(403, "Forbidden.AccessDenied.AccessTokenPermissionDenied"))
        } else if self.faults.calls_spent {
            Err(Refusal::Api(403, "Forbidden.AccessDenied.ApiCountLimitForOrg"))
        } else if recent.count() > MAX_CALLS_PER_SECOND {
            Err(RATE_LIMITED)
        } else {
            self.require(
                !path.contains("/robot/") || body["robotCode"] == CLIENT_ID,
                "invalidParameter.robotCode.notExsit",
            )?;
            act(self, body)
        }
    }

    /// A broken rule is both refused and counted against the client.
    pub fn require(&mut self, holds: bool, code: &'static str) -> Result<(), Refusal> {
        if holds {
            return Ok(());
        }
        let call = self.calls.last().unwrap();
        let start: String = call.body.to_string().chars().take(400).collect();
        self.violated(format!("{code} at {}: {start}", call.path));
        Err(Refusal::Api(400, code))
    }

    pub fn is_throttled(&mut self, conversation: &str) -> bool {
        match &mut self.faults.throttle {
            Throttle::After(0) => {
                let until = Instant::now() + Duration::from_secs(1);
                self.faults.throttle = Throttle::On { conversation: conversation.into(), until };
                self.note(format!("-- throttled in {conversation}"));
                true
            }
            Throttle::After(posts) => {
                *posts -= 1;
                false
            }
            Throttle::On { conversation: there, until }
                if there == conversation && Instant::now() < *until =>
            {
                self.violated("a throttled post was tried again within the second".into());
                true
            }
            Throttle::On { .. } | Throttle::Off => false,
        }
    }
}

pub fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|item| string(item).to_owned()).collect()
}
