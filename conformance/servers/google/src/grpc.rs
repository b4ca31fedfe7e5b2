//! gRPC's framing, and the way to an emulator.

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::transport::Channel;
use tonic::{Code, Status};

/// A flag for compression, and the length.
const HEADER_BYTES: usize = 5;

pub fn decode<T: Message + Default>(framed: &[u8]) -> Result<T, Status> {
    T::decode(framed.get(HEADER_BYTES..).unwrap_or_default())
        .map_err(|why| Status::invalid_argument(why.to_string()))
}

fn framed(message: &impl Message) -> Bytes {
    let length = (message.encoded_len() as u32).to_be_bytes();
    [&[0][..], &length, &message.encode_to_vec()].concat().into()
}

pub fn answer(message: &impl Message) -> Response<Body> {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    let body = Full::new(framed(message)).with_trailers(std::future::ready(Some(Ok(trailers))));
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    response
}

pub struct Upstream(Channel);

impl Upstream {
    pub fn at(port: u16) -> Result<Self> {
        Ok(Self(Channel::from_shared(format!("http://127.0.0.1:{port}"))?.connect_lazy()))
    }

    pub async fn forward(&self, path: &str, body: Bytes) -> Result<Response<Body>, Status> {
        let unavailable = |why: &dyn std::fmt::Display| Status::unavailable(why.to_string());
        let request = Request::post(path).header("content-type", "application/grpc");
        // Firestore's emulator takes this for an administrator, as a service account would be.
        let request = request.header("te", "trailers").header("authorization", "Bearer owner");
        let request = request.body(Body::new(Full::new(body))).map_err(|why| unavailable(&why))?;
        let mut channel = self.0.clone();
        std::future::poll_fn(|cx| channel.poll_ready(cx)).await.map_err(|why| unavailable(&why))?;
        channel.call(request).await.map_err(|why| unavailable(&why))
    }

    /// For a method with one answer.
    pub async fn call<T: Message + Default>(
        &self,
        path: &str,
        request: &impl Message,
    ) -> Result<T, Status> {
        let (head, body) = self.forward(path, framed(request)).await?.into_parts();
        let body = body.collect().await?;
        match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
            Some(status) if status.code() != Code::Ok => Err(status),
            _ => decode(&body.to_bytes()),
        }
    }
}
