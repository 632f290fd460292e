//! Sends the trace of each run that has ended to an OTLP receiver, and marks the run as traced.
//! Traces are built from what was stored, and hold nobody's text.

mod spans;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse},
    common::v1::InstrumentationScope,
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use prost::Message;
use reqwest::{
    Client,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::SecretString;
use serde::Deserialize;
use teamhand_llm::{Endpoint, http_client};
use teamhand_mcp::{WebUrl, http_header};
use teamhand_text::one_line;
use url::Url;

use self::spans::{spans, text};
use crate::{
    engine::runs::{self, timeline},
    store::Store,
    text::counted,
};

const BATCH_RUNS: u32 = 32;
/// The statuses that are retried. OTLP forbids a retry after any other.
const RETRYABLE_STATUSES: [u16; 4] = [429, 502, 503, 504];
const SEND_TIMEOUT: Duration = Duration::from_secs(20);
/// OpenTelemetry's names for model providers. Any other goes by its host.
const PROVIDERS: [(&str, &str); 4] = [
    ("api.openai.com", "openai"),
    ("api.anthropic.com", "anthropic"),
    ("api.deepseek.com", "deepseek"),
    ("generativelanguage.googleapis.com", "gcp.gemini"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    pub otlp_url: Option<WebUrl>,
    otlp_headers: BTreeMap<String, SecretString>,
    service_name: Option<String>,
}

pub struct Tracer {
    http: Client,
    url: Url,
    headers: HeaderMap,
    service: String,
    providers: HashMap<String, String>,
}

impl Tracer {
    /// None if no receiver is configured.
    pub fn new<'e>(
        config: &TelemetryConfig,
        models: impl Iterator<Item = &'e Endpoint>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(WebUrl(mut url)) = config.otlp_url.clone() else { return Ok(None) };
        let base = url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
        url.set_path(&format!("{base}/v1/traces"));
        let mut headers = HeaderMap::new();
        for entry in &config.otlp_headers {
            let (name, value) =
                http_header(entry).map_err(|cause| anyhow!("telemetry.otlp_headers: {cause}"))?;
            headers.insert(name, value);
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        let providers = models.map(|model| {
            let host = model.base_url.host_str().unwrap_or_default();
            let known = PROVIDERS.iter().find(|(known, _)| *known == host);
            (model.name.clone(), known.map_or(host, |(_, name)| name).to_owned())
        });
        let service = config.service_name.clone().unwrap_or("teamhand".into());
        let http = http_client(&url)?;
        Ok(Some(Self { http, url, headers, service, providers: providers.collect() }))
    }

    /// Sends one batch of traces. Returns whether more may be waiting.
    pub async fn send_batch(&self, store: &Store) -> anyhow::Result<bool> {
        let (runs, mut all) = (runs::claim_traces(store, BATCH_RUNS).await?, Vec::new());
        if runs.is_empty() {
            return Ok(false);
        }
        for run in &runs {
            let steps = timeline(run, &runs::events_of(store, run).await?, &[]);
            all.extend(spans(run, &steps, &self.providers));
        }
        self.send(self.request(all), runs.len()).await?;
        runs::mark_traced(store, &runs).await?;
        Ok(runs.len() == BATCH_RUNS as usize)
    }

    fn request(&self, spans: Vec<Span>) -> ExportTraceServiceRequest {
        let version = env!("CARGO_PKG_VERSION");
        let attributes =
            vec![text("service.name", &self.service), text("service.version", version)];
        let (name, version) = ("teamhand".into(), version.into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let all = ResourceSpans {
            resource: Some(Resource { attributes, ..Default::default() }),
            scope_spans: vec![ScopeSpans { scope, spans, ..Default::default() }],
            ..Default::default()
        };
        ExportTraceServiceRequest { resource_spans: vec![all] }
    }

    /// Posts the request, and fails only if it is worth retrying. Any other refusal is logged.
    async fn send(&self, request: ExportTraceServiceRequest, runs: usize) -> anyhow::Result<()> {
        let sending =
            self.http.post(self.url.clone()).headers(self.headers.clone()).timeout(SEND_TIMEOUT);
        let response = sending.body(request.encode_to_vec()).send().await;
        let response = response.map_err(|error| {
            anyhow!(error.without_url()).context("telemetry.otlp_url does not answer")
        })?;
        let status = response.status();
        let is_retryable = RETRYABLE_STATUSES.contains(&status.as_u16());
        ensure!(!is_retryable, "telemetry.otlp_url answered {status}");
        if !status.is_success() {
            tracing::error!(
                "telemetry.otlp_url answered {status}, so the traces of {} are dropped. Check \
                 that it takes OTLP over HTTP, and otlp_headers",
                counted(runs, "run")
            );
        } else if let Ok(body) = response.bytes().await
            && let Ok(reply) = ExportTraceServiceResponse::decode(body)
            && let Some(rest) = reply.partial_success.filter(|it| it.rejected_spans > 0)
        {
            let (count, why) =
                (counted(rest.rejected_spans, "span"), one_line(&rest.error_message, 200));
            tracing::warn!("telemetry.otlp_url rejected {count}: {why}");
        }
        Ok(())
    }
}
