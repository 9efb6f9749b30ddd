//! What one process has done, in the form that Prometheus reads.

use std::time::Duration;

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::schema::{Code, Result};

type Labels<const N: usize> = [(&'static str, &'static str); N];

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];

/// Every label comes from the registry or from a fixed list, so callers cannot add series.
pub struct Metrics {
    calls: Family<Labels<3>, Counter>,
    durations: Family<Labels<2>, Histogram>,
    requests: Family<[(&'static str, String); 2], Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let durations = Family::new_with_constructor((|| Histogram::new(SECONDS)) as fn() -> Histogram);
        Self { calls: Family::default(), durations, requests: Family::default() }
    }
}

impl Metrics {
    pub fn count_call(&self, operation: &'static str, surface: &'static str, failure: Option<Code>, took: Duration) {
        let [operation, surface] = [("operation", operation), ("surface", surface)];
        self.calls.get_or_create(&[operation, surface, ("outcome", failure.map_or("ok", Code::name))]).inc();
        self.durations.get_or_create(&[operation, surface]).observe(took.as_secs_f64());
    }

    pub fn count_request(&self, route: &str, status: &str) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.into())]).inc();
    }

    /// `gauges` are each a name, what it means, and its value now.
    pub fn text(&self, gauges: &[(&str, &str, i64)]) -> Result<String> {
        let (mut registry, mut text) = (Registry::with_prefix("onefold"), String::new());
        registry.register("calls", "Calls of operations, by their outcome", self.calls.clone());
        registry.register("call_duration_seconds", "The time that calls took", self.durations.clone());
        registry.register("http_requests", "Requests answered, by the pattern of their route", self.requests.clone());
        for (name, meaning, value) in gauges {
            let gauge: Gauge = Gauge::default();
            gauge.set(*value);
            registry.register(*name, *meaning, gauge);
        }
        Ok(text::encode(&mut text, &registry).map(|()| text)?)
    }
}
