//! gRPC to Google: TLS, credentials, and the counting and classifying of each call.

use crate::channels::Channels;
use crate::error::classify;
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use http::uri::PathAndQuery;
use qferry_contract::{Error, ErrorKind, Meter, Result};
use std::sync::Arc;
use std::time::Duration;
use tonic::client::Grpc;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection that has died in silence is noticed within twice this.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Google's answers are at most 10 MiB, and an emulator may not keep to that.
const MOST_ANSWER_BYTES: usize = 64 << 20;

pub struct Connection {
    channels: Channels,
    credentials: Option<Credentials>,
    meter: Arc<Meter>,
}

impl Connection {
    pub(crate) fn new(
        endpoint: &str,
        credentials: Option<Credentials>,
        meter: Arc<Meter>,
    ) -> Result<Self> {
        let unusable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unusable, format!("endpoint: {why}"))
        };
        let mut builder =
            Channel::from_shared(endpoint.to_owned()).map_err(|why| unusable(&why))?;
        if credentials.is_some() {
            let tls = ClientTlsConfig::new().with_native_roots();
            builder = builder.tls_config(tls).map_err(|why| unusable(&why))?;
        }
        let builder =
            builder.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(KEEP_ALIVE);
        Ok(Self {
            channels: Channels::new(builder.keep_alive_timeout(KEEP_ALIVE)),
            credentials,
            meter,
        })
    }

    /// `method` is `/<service>/<operation>`, and `resource` is `<field>=<value>`, which Google routes by.
    pub async fn call<In, Out>(
        &self,
        method: &'static str,
        resource: &str,
        message: In,
    ) -> Result<Out>
    where
        In: prost::Message + 'static,
        Out: prost::Message + Default + 'static,
    {
        let request = self.request(resource, message).await?;
        self.send(method, request).await.map_err(|status| classify(operation(method), &status))
    }

    pub async fn request<In>(&self, resource: &str, message: In) -> Result<Request<In>> {
        let mut headers = match &self.credentials {
            None => http::HeaderMap::new(),
            Some(credentials) => match credentials.headers(http::Extensions::new()).await {
                Ok(CacheableResource::New { data, .. }) => data,
                Ok(CacheableResource::NotModified) => http::HeaderMap::new(),
                Err(why) => {
                    return Err(Error::new(ErrorKind::Unavailable, format!("no token: {why}")));
                }
            },
        };
        if let Ok(value) = resource.replace('/', "%2F").parse() {
            headers.insert("x-goog-request-params", value);
        }
        Ok(Request::from_parts(MetadataMap::from_headers(headers), Default::default(), message))
    }

    pub async fn send<In, Out>(
        &self,
        method: &'static str,
        request: Request<In>,
    ) -> std::result::Result<Out, Status>
    where
        In: prost::Message + 'static,
        Out: prost::Message + Default + 'static,
    {
        let channel = self.channels.take();
        let (mut grpc, path) = self.ready(&channel, method).await?;
        Ok(Box::pin(grpc.unary(request, path, ProstCodec::default())).await?.into_inner())
    }

    /// As [`Self::send`], for a method that answers with a stream.
    pub async fn collect<In, Out>(
        &self,
        method: &'static str,
        request: Request<In>,
    ) -> std::result::Result<Vec<Out>, Status>
    where
        In: prost::Message + 'static,
        Out: prost::Message + Default + 'static,
    {
        let channel = self.channels.take();
        let (mut grpc, path) = self.ready(&channel, method).await?;
        let answer = Box::pin(grpc.server_streaming(request, path, ProstCodec::default()));
        let (mut stream, mut parts) = (answer.await?.into_inner(), Vec::new());
        while let Some(part) = stream.message().await? {
            parts.push(part);
        }
        Ok(parts)
    }

    async fn ready(
        &self,
        channel: &Channel,
        method: &'static str,
    ) -> std::result::Result<(Grpc<Channel>, PathAndQuery), Status> {
        self.meter.count(operation(method));
        let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(MOST_ANSWER_BYTES);
        grpc.ready().await.map_err(|why| Status::from_error(why.into()))?;
        Ok((grpc, PathAndQuery::from_static(method)))
    }
}

pub fn operation(method: &'static str) -> &'static str {
    method.rsplit('/').next().unwrap_or(method)
}
