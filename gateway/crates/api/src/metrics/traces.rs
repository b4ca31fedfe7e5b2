//! A span for each sampled request, sent over OTLP. With no `[traces]` none of this runs.

use super::settings::TraceSettings;
use anyhow::Context;
use http::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer, TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, Span};
use qferry_rules::error::ApiError;
use std::time::Duration;
use uuid::Uuid;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Spans wait in a bounded queue for a thread of their own, so a dead collector slows no request.
#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

pub struct RequestSpan(Span);

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}

impl Traces {
    pub fn start(settings: &TraceSettings) -> anyhow::Result<Self> {
        let exporter = SpanExporter::builder().with_http().with_endpoint(&settings.endpoint);
        let ratio = Sampler::TraceIdRatioBased(settings.sample_ratio);
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let resource = Resource::builder().with_service_name("qferry").with_attribute(version);
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build().context("traces")?)
            .with_sampler(Sampler::ParentBased(Box::new(ratio)))
            .with_resource(resource.build())
            .build();
        Ok(Self { tracer: provider.tracer("qferry"), provider })
    }

    /// `None` for a request that is not sampled.
    pub fn begin(&self, headers: &HeaderMap) -> Option<Box<RequestSpan>> {
        let parent = TraceContextPropagator::new().extract(&Headers(headers));
        let span = self.tracer.span_builder("request").with_kind(SpanKind::Server);
        let span = span.start_with_context(&self.tracer, &parent);
        span.is_recording().then(|| Box::new(RequestSpan(span)))
    }

    pub async fn flush(self) {
        let flush = move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        let _ = tokio::task::spawn_blocking(flush).await;
    }
}

impl RequestSpan {
    pub fn is_about(&mut self, queue_or_topic: String) {
        self.0.set_attribute(KeyValue::new("messaging.destination.name", queue_or_topic));
    }

    /// An error's message may quote the caller's data, so only its code is kept.
    pub fn end(&mut self, action: &'static str, request_id: Uuid, error: Option<&ApiError>) {
        self.0.update_name(action);
        self.0.set_attribute(KeyValue::new("aws.request_id", request_id.to_string()));
        if let Some(ApiError { code, .. }) = error {
            self.0.set_attribute(KeyValue::new("error.type", code.query_code()));
            if !code.is_senders_fault() {
                self.0.set_status(Status::error(code.query_code()));
            }
        }
        self.0.end();
    }
}
