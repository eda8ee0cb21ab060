//! OpenTelemetry traces, sent over OTLP. OpenTelemetry's own variables turn them on and sample them.
//!
//! A span has only a method's name, and so no path, user or token.

use std::{collections::HashMap, env, sync::OnceLock};

use http::{HeaderMap, HeaderValue};
use opentelemetry::{
    Context, KeyValue,
    context::FutureExt,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
pub use opentelemetry_otlp::ExporterBuildError;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};

use crate::Role;

const ENDPOINT_VARIABLES: [&str; 2] =
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
const HEADER: &str = "traceparent";

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Call once, as a daemon starts.
pub fn init(role: Role, name: &str) -> Result<(), ExporterBuildError> {
    if ENDPOINT_VARIABLES.iter().any(|name| env::var(name).is_ok_and(|url| !url.is_empty())) {
        let resource = Resource::builder()
            .with_service_name(format!("howdah-{role}"))
            .with_attribute(KeyValue::new("service.instance.id", name.to_owned()));
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(SpanExporter::builder().with_http().build()?);
        TRACER.get_or_init(|| provider.build().tracer("howdah"));
    }
    Ok(())
}

/// A sampled span, for work that is done on its behalf elsewhere. It does not keep the span open.
#[derive(Clone)]
pub struct Parent(SpanContext);

impl Parent {
    pub fn current() -> Option<Self> {
        TRACER.get()?;
        Context::map_current(|context| {
            let span = context.span();
            span.span_context().is_sampled().then(|| Self(span.span_context().clone()))
        })
    }

    /// From the value of a `traceparent` header.
    pub fn parse(text: &str) -> Option<Self> {
        TRACER.get()?;
        let fields = HashMap::from([(HEADER.to_owned(), text.to_owned())]);
        Some(Self(TraceContextPropagator::new().extract(&fields).span().span_context().clone()))
    }

    pub fn to_text(&self) -> Option<String> {
        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.context(), &mut fields);
        fields.remove(HEADER)
    }

    pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        Self::parse(headers.get(HEADER)?.to_str().ok()?)
    }

    pub(crate) fn to_headers(&self, headers: &mut HeaderMap) {
        if let Some(value) = self.to_text().and_then(|it| HeaderValue::try_from(it).ok()) {
            headers.insert(HEADER, value);
        }
    }

    fn context(&self) -> Context {
        Context::new().with_remote_span_context(self.0.clone())
    }
}

/// Starts a trace, if the sampler picks it.
pub(super) async fn root<T, E>(
    name: &'static str,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    in_span(TRACER.get().map(|tracer| start(tracer, name.into(), &Context::new())), work).await
}

/// Adds a span to the parent's trace. With no parent it only does the work.
pub async fn child<T, E>(
    parent: Option<Parent>,
    name: impl FnOnce() -> String,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let span = TRACER.get().zip(parent);
    in_span(span.map(|(tracer, parent)| start(tracer, name(), &parent.context())), work).await
}

fn start(tracer: &SdkTracer, name: String, parent: &Context) -> Context {
    parent.with_span(
        tracer.span_builder(name).with_kind(SpanKind::Server).start_with_context(tracer, parent),
    )
}

/// The span ends when its context is dropped.
async fn in_span<T, E>(
    context: Option<Context>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let work = std::pin::pin!(work);
    let Some(context) = context else { return work.await };
    let outcome = work.with_context(context.clone()).await;
    if outcome.is_err() {
        context.span().set_status(Status::error(""));
    }
    outcome
}
