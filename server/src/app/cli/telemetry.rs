//! Starts the log, and the export of traces where the `OTEL_` variables ask for it.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    filter::{FilterExt, dynamic_filter_fn},
    layer::{Filter, SubscriberExt},
    util::SubscriberInitExt,
};

use crate::schema::{Error, Result, SPANS};

type Export = Box<dyn Layer<Registry> + Send + Sync>;

/// Sends the spans that are left when it is dropped.
#[derive(Default)]
pub struct Telemetry {
    #[cfg(feature = "otlp")]
    provider: Option<opentelemetry_sdk::trace::SdkTracerProvider>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn is_export_wanted() -> Result<bool> {
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some();
    let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") => Ok(false),
        Some("none") => Ok(false),
        None if !has_endpoint => Ok(false),
        None | Some("otlp") if protocol.as_deref().is_none_or(|protocol| protocol == "http/protobuf") => Ok(true),
        // These may be set for all the programs of a machine, so they do not stop this one.
        _ => Err(Error::invalid(
            "traces are exported only with OTEL_TRACES_EXPORTER=otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        )),
    }
}

/// A layer's own filter keeps its last answer, also one to a library's `enabled!`, and would apply that to the next line
/// or span whose verdict is cached. So none is.
fn asked_anew(filter: impl Filter<Registry>) -> impl Filter<Registry> {
    filter.and(dynamic_filter_fn(|_, _| true).with_max_level_hint(Level::TRACE))
}

impl Telemetry {
    #[cfg(not(feature = "otlp"))]
    fn export(&mut self, _: &'static str, _: &'static str) -> Result<Export> {
        Err(Error::built_without("otlp"))
    }

    #[cfg(feature = "otlp")]
    fn export(&mut self, name: &'static str, version: &'static str) -> Result<Export> {
        use opentelemetry::{KeyValue, trace::TracerProvider};
        use opentelemetry_sdk::{Resource, resource::EnvResourceDetector, trace::SdkTracerProvider};

        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let exporter = exporter.map_err(|error| Error::invalid(format!("OTEL_EXPORTER_OTLP_…: {error}")))?;
        let own = Resource::builder().with_service_name(name).with_attribute(KeyValue::new("service.version", version));
        let named = own.with_detector(Box::new(EnvResourceDetector::new()));
        let given = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
        let resource = given.into_iter().fold(named, |named, name| named.with_service_name(name)).build();
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        let layer = tracing_opentelemetry::layer().with_tracer(self.provider.insert(provider).tracer("onefold"));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        // No event, since the log's lines and an application's own may hold anything.
        let only_spans = tracing_subscriber::filter::filter_fn(|what| what.is_span() && what.target() == SPANS);
        Ok(layer.with_filter(asked_anew(only_spans.with_max_level_hint(Level::DEBUG))).boxed())
    }

    /// The log has lines for a person at a terminal, and JSON otherwise.
    pub fn start(level: Level, name: &'static str, version: &'static str) -> Result<Self> {
        let mut telemetry = Self::default();
        let export =
            is_export_wanted().and_then(|is_wanted| is_wanted.then(|| telemetry.export(name, version)).transpose());
        let (export, refusal) = export.map_or_else(|refusal| (None, Some(refusal)), |export| (export, None));
        // These libraries log whole requests and statements, which may hold secrets.
        let quiet = ["hyper_util", "object_store", "multer", "reqwest", "sqlx", "sea_orm", SPANS].join("=off,");
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let log = match std::io::stderr().is_terminal() {
            true => log.with_target(false).boxed(),
            false => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let logged = EnvFilter::new(format!("{level},{quiet}=off"));
        match export {
            None => Registry::default().with(log).with(logged).try_init(),
            Some(export) => {
                Registry::default().with(vec![export, log.with_filter(asked_anew(logged)).boxed()]).try_init()
            }
        }?;
        refusal.into_iter().for_each(|why| tracing::warn!(%why, "no traces are exported"));
        Ok(telemetry)
    }
}

#[cfg(feature = "otlp")]
impl Drop for Telemetry {
    fn drop(&mut self) {
        self.provider.iter().for_each(|provider| drop(provider.shutdown()));
    }
}
