//! Builds `/metrics`: this process's counters, and gauges of the current state.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use super::Health;
use crate::store::{backlog, outbox};

impl Health {
    pub(super) async fn scrape(&self) -> anyhow::Result<String> {
        let (backlogs, failures) =
            (backlog::backlogs(&self.store).await?, outbox::send_failures(&self.store).await?);
        let registry = Registry::new_custom(Some("teamhand".into()), None)?;
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = CounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let as_number = |holds: bool| f64::from(u8::from(holds));

        let depth = gauge("queue_depth", "What waits, on all replicas together.", &["queue"])?;
        let age =
            gauge("queue_age_seconds", "How long the oldest of that has waited.", &["queue"])?;
        for backlog in backlogs {
            depth.with_label_values(&[&backlog.queue]).set(backlog.depth as f64);
            age.with_label_values(&[&backlog.queue]).set(backlog.oldest_ms as f64 / 1e3);
        }
        let connected =
            gauge("platform_connected", "Whether it is connected, or stands by.", &["platform"])?;
        let refused = counter(
            "send_failures_total",
            "Messages that a platform refused for good.",
            &["platform"],
        )?;
        // A spent quota does not fail readiness, since no other replica would do better.
        let spent = gauge(
            "quota_spent",
            "Whether this process last found a platform's quota spent.",
            &["platform", "quota"],
        )?;
        for adapter in &self.adapters {
            let route = adapter.route();
            connected.with_label_values(&[route.as_str()]).set(as_number(adapter.is_ready()));
            let count =
                failures.iter().find(|(failed, _)| *failed == route).map_or(0, |(_, count)| *count);
            refused.with_label_values(&[route.as_str()]).inc_by(count as f64);
            for quota in adapter.quotas() {
                spent
                    .with_label_values(&[route.as_str(), quota.name])
                    .set(as_number(quota.is_spent));
            }
        }
        let servers =
            gauge("mcp_connected", "Whether an MCP server answered its last try.", &["server"])?;
        for (name, is_up) in self.servers.states() {
            servers.with_label_values(&[name]).set(as_number(is_up == Some(true)));
        }
        let hits = counter(
            "cache_hits_total",
            "Reads that Redis answered in place of the database.",
            &["kind"],
        )?;
        for (kind, count) in self.store.cache.hits() {
            hits.with_label_values(&[kind]).inc_by(count as f64);
        }
        Ok(TextEncoder::new()
            .encode_to_string(&[registry.gather(), self.store.metrics.gather()].concat())?)
    }
}
