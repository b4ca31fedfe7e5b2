//! One keep-alive connection, opened again after any failure or once the server has closed it.

use super::protocol::{Protocol, Request, append};
use super::target::Target;
use super::{response, signing};
use crate::sdk::CALL_LIMIT;
use serde::de::DeserializeOwned;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const QUOTED_BYTES: usize = 300;
const MOST_TRIES: u32 = 8;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0} was not sent: {1}")]
    NotSent(&'static str, io::Error),
    /// The request is at fault, and had no effect.
    #[error("{0} was rejected: {1}")]
    Rejected(&'static str, String),
    /// The call may have had its effect.
    #[error("{0} failed: {1}")]
    Uncertain(&'static str, String),
}

pub struct Connection {
    target: Arc<Target>,
    stream: Option<TcpStream>,
    body: Vec<u8>,
    request: Vec<u8>,
    response: Vec<u8>,
}

impl Connection {
    pub fn new(target: &Arc<Target>) -> Self {
        let (body, request, response) = Default::default();
        Self { target: target.clone(), stream: None, body, request, response }
    }

    /// Makes a call once.
    pub async fn call<T: DeserializeOwned>(
        &mut self,
        action: &'static str,
        request: &impl Request,
    ) -> Result<T, Failure> {
        self.exchange(request.protocol(), action, |body| request.encode(action, body)).await
    }

    /// Makes a call that is safe to repeat, and repeats it through a short outage.
    pub async fn call_with_retries<T: DeserializeOwned>(
        &mut self,
        action: &'static str,
        request: &impl Request,
    ) -> Result<T, Failure> {
        for tries in 1..MOST_TRIES {
            match self.call(action, request).await {
                Err(Failure::NotSent(..) | Failure::Uncertain(..)) => {
                    sleep(Duration::from_millis(20 << tries)).await;
                }
                decided => return decided,
            }
        }
        self.call(action, request).await
    }

    /// Makes a call whose JSON `write` appends to a buffer.
    pub async fn post<T: DeserializeOwned>(
        &mut self,
        action: &'static str,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> Result<T, Failure> {
        self.exchange(Protocol::Sqs, action, write).await
    }

    async fn exchange<T: DeserializeOwned>(
        &mut self,
        protocol: Protocol,
        action: &'static str,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> Result<T, Failure> {
        let uncertain = |cause: &dyn ToString| Failure::Uncertain(action, cause.to_string());
        // Taken, so that a failed or cancelled call leaves no half-read answer for the next.
        let stream = self.stream.take().filter(is_open);
        let not_sent = |cause| Failure::NotSent(action, cause);
        self.prepare(protocol, action, write).map_err(not_sent)?;
        let mut stream = match stream {
            Some(open) => open,
            None => Box::pin(self.connect()).await.map_err(not_sent)?,
        };
        let exchange = async {
            stream.write_all(&self.request).await?;
            response::read(&mut stream, &mut self.response).await
        };
        let head = timeout(CALL_LIMIT, exchange).await.map_err(|late| uncertain(&late))?;
        let head = head.map_err(|cause| uncertain(&cause))?;
        self.stream = head.keep_alive.then_some(stream);
        let body = self.response.get(head.body_start..).unwrap_or_default();
        let quoted = || {
            let text = String::from_utf8_lossy(body.get(..QUOTED_BYTES).unwrap_or(body));
            format!("HTTP {} {}", head.status, text.replace(char::is_control, " "))
        };
        match head.status {
            200 => protocol
                .decode(body)
                .map_err(|cause| uncertain(&format_args!("{cause} in {}", quoted()))),
            400..500 => Err(Failure::Rejected(action, quoted())),
            _ => Err(uncertain(&quoted())),
        }
    }

    /// Puts the whole request in one buffer. Under load this allocates nothing, unless it signs.
    fn prepare(
        &mut self,
        protocol: Protocol,
        action: &str,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { target, request, body, .. } = self;
        body.clear();
        write(body)?;
        request.clear();
        let (path, host, kind) = (&*target.path, &*target.host, protocol.content_type());
        append(request, &["POST ", path, " HTTP/1.1\r\nhost: ", host, "\r\ncontent-type: ", kind]);
        write!(request, "\r\ncontent-length: {}\r\n", body.len())?;
        if let Some(prefix) = protocol.target_prefix() {
            append(request, &["x-amz-target: ", prefix, action, "\r\n"]);
        }
        signing::write_headers(request, target, protocol, action, body)?;
        request.extend_from_slice(b"\r\n");
        request.extend_from_slice(body);
        Ok(())
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let stream = timeout(CALL_LIMIT, TcpStream::connect(&self.target.address)).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// A server closes a connection that has been idle, and so does one that dies. A call on it would
/// look like one whose answer was lost.
fn is_open(stream: &TcpStream) -> bool {
    stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};
    use tokio::io::{AsyncBufReadExt, BufReader};
    use tokio::net::TcpListener;

    async fn answer(stream: &mut BufReader<TcpStream>) {
        stream.read_until(b'}', &mut Vec::new()).await.unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").await.unwrap();
    }

    #[tokio::test]
    async fn it_is_kept_until_the_server_closes_it_and_then_opened_again() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = Target::new(&format!("http://{}", listener.local_addr().unwrap()), None);
        tokio::spawn(async move {
            for calls in [2, 1] {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                for _ in 0..calls {
                    answer(&mut stream).await;
                }
            }
        });
        let (mut connection, request) = (Connection::new(&target.unwrap()), json!({}));
        for _ in 0..2 {
            connection.call::<Value>("ListQueues", &request).await.unwrap();
        }
        assert_eq!(connection.stream.as_ref().unwrap().peek(&mut [0]).await.unwrap(), 0);
        connection.call::<Value>("ListQueues", &request).await.unwrap();
    }
}
