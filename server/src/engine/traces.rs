//! Joins spans across processes by W3C's `traceparent`. Without an exporter it does nothing.

use tracing::{Instrument, Span};

pub const TRACEPARENT: &str = "traceparent";

#[cfg(feature = "otlp")]
mod propagation {
    use std::collections::HashMap;

    use opentelemetry::propagation::TextMapPropagator;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use super::TRACEPARENT;

    pub fn join(span: &Span, parent: &str) {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), parent.to_owned())]);
        drop(span.set_parent(TraceContextPropagator::new().extract(&carrier)));
    }

    pub fn name(span: &Span) -> Option<String> {
        let mut carrier = HashMap::new();
        // The log's own spans are in no trace, so for those it is the one that they lie in.
        let context = span.in_scope(opentelemetry::Context::current);
        TraceContextPropagator::new().inject_context(&context, &mut carrier);
        carrier.remove(TRACEPARENT)
    }

    pub fn carry<F: Future>(job: F) -> impl Future<Output = F::Output> {
        opentelemetry::context::FutureExt::with_current_context(job)
    }
}

#[cfg(not(feature = "otlp"))]
mod propagation {
    pub fn join(_: &tracing::Span, _: &str) {}

    pub fn name(_: &tracing::Span) -> Option<String> {
        None
    }

    pub fn carry<F: Future>(job: F) -> F {
        job
    }
}

/// Makes a new span a part of the trace that a caller has named, if any.
pub fn joined(span: Span, traceparent: Option<&str>) -> Span {
    traceparent.filter(|_| !span.is_disabled()).into_iter().for_each(|parent| propagation::join(&span, parent));
    span
}

/// What names the running span to another process, or to later work.
pub fn traceparent() -> Option<String> {
    propagation::name(&Span::current())
}

/// Runs a job in another task, under the same span. That may be one of the log's own, so the trace goes along by itself.
pub fn spawn_in_span<F: Future<Output: Send> + Send + 'static>(job: F) -> tokio::task::JoinHandle<F::Output> {
    tokio::spawn(propagation::carry(job.in_current_span()))
}

/// Notes that the work of a span has failed. `kind` is a status or a code, never a message.
pub fn note_failure(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}
