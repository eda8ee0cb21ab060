//! Prometheus metrics. Anyone may read them, so they name no path and no user.

use std::{fmt, sync::Arc};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use howdah_host::clock::Instant;
use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeGaugeValue, text},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::traces;
use crate::VERSION;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A shared handle on one process's metrics. Each name gets the prefix `howdah_`.
#[derive(Clone)]
pub struct Metrics {
    registry: Arc<RwLock<Registry>>,
    pub calls: Calls,
}

type Method = [(&'static str, &'static str); 1];

/// Times and traces the calls that a process serves.
#[derive(Clone)]
pub struct Calls {
    durations: Family<Method, Histogram>,
    failures: Family<Method, Counter>,
}

/// Takes down gauges' values at the moment of a scrape.
pub struct Scrape<'a> {
    encoder: DescriptorEncoder<'a>,
    outcome: fmt::Result,
}

struct Reader<F>(F);

impl Default for Metrics {
    fn default() -> Self {
        // From 100 microseconds to 26 seconds.
        let durations: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-4, 4.0, 10)));
        let calls = Calls { durations, failures: Family::default() };
        let mut registry = Registry::with_prefix("howdah");
        registry.register("call_duration_seconds", "Calls served", calls.durations.clone());
        registry.register("call_failures", "Calls that ended in an error", calls.failures.clone());
        let metrics = Self { registry: Arc::new(RwLock::new(registry)), calls };
        metrics
            .watch(|scrape| scrape.gauges("build_info", "This build", "version", [(VERSION, 1)]));
        metrics
    }
}

impl Metrics {
    /// `read` runs at each scrape, and must be quick.
    pub fn watch(&self, read: impl Fn(&mut Scrape) + Send + Sync + 'static) {
        self.registry.write().register_collector(Box::new(Reader(read)));
    }

    /// `/metrics`.
    pub fn routes(&self) -> Router {
        let registry = self.registry.clone();
        let scrape = async move || {
            let mut page = String::new();
            text::encode(&mut page, &registry.read()).expect("a string takes any text");
            ([(CONTENT_TYPE, OPEN_METRICS)], page)
        };
        Router::new().route("/metrics", get(scrape))
    }
}

impl Calls {
    /// The call may become the root of a trace.
    pub async fn serve<T, E>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        // Or each layer would keep room for its own copy of a large future.
        let call = std::pin::pin!(call);
        self.time(method, traces::root(method, call)).await
    }

    pub async fn time<T, E>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let (started, labels) = (Instant::now(), [("method", method)]);
        let outcome = call.await;
        self.durations.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        if outcome.is_err() {
            self.failures.get_or_create(&labels).inc();
        }
        outcome
    }
}

impl Scrape<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) {
        self.table(name, help, [] as [&str; 0], [([] as [&str; 0], value)]);
    }

    pub fn flag(&mut self, name: &str, help: &str, value: bool) {
        self.gauge(name, help, u32::from(value));
    }

    /// One for each value of `label`.
    pub fn gauges<'v>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (&'v str, impl EncodeGaugeValue)>,
    ) {
        self.table(name, help, [label], rows.into_iter().map(|(key, value)| ([key], value)));
    }

    pub fn table<'v, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([&'v str; N], impl EncodeGaugeValue)>,
    ) {
        let encode = || {
            let mut metric = self.encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            rows.into_iter().try_for_each(|(keys, value)| match N {
                0 => metric.encode_gauge(&value),
                _ => {
                    let pairs: Vec<_> = labels.into_iter().zip(keys).collect();
                    metric.encode_family(&pairs)?.encode_gauge(&value)
                }
            })
        };
        let outcome = encode();
        self.outcome = self.outcome.and(outcome);
    }
}

impl<F> fmt::Debug for Reader<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reader")
    }
}

impl<F: Fn(&mut Scrape) + Send + Sync + 'static> Collector for Reader<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut scrape = Scrape { encoder, outcome: Ok(()) };
        self.0(&mut scrape);
        scrape.outcome
    }
}
