//! A JetStream work queue on disk, with a pull consumer. Each publish and each acknowledgement is
//! confirmed, and those of one step travel together.

use crate::socket::Socket;
use crate::{BODY_BYTES, WORKERS, measure};
use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use serde_json::json;
use std::time::Duration;
use tokio::sync::Mutex;

struct Client {
    socket: Socket,
    inbox: String,
}

impl Client {
    async fn connect(address: &str) -> Result<Self> {
        let mut socket = Socket::connect(address).await?;
        let inbox = format!("_INBOX.{}", uuid::Uuid::new_v4().simple());
        socket.write(&format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n")).await?;
        Ok(Self { socket, inbox })
    }

    fn request(&self, subject: &str, body: &str) -> String {
        format!("PUB {subject} {} {}\r\n{body}\r\n", self.inbox, body.len())
    }

    /// Sends requests and waits for so many messages. It returns the reply subjects that they have.
    async fn call(&mut self, requests: &str, mut messages: usize) -> Result<Vec<String>> {
        self.socket.write(requests).await?;
        let mut subjects = Vec::new();
        while messages > 0 {
            let line = self.socket.line().await?;
            match line.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
                ["MSG", _, _, ref reply @ .., length] => {
                    let body = self.socket.counted(length.parse()?).await?;
                    ensure!(!body.starts_with('{') || !body.contains("\"error\""), "NATS: {body}");
                    subjects.extend(reply.first().map(|subject| subject.to_string()));
                    messages -= 1;
                }
                ["PING"] => self.socket.write("PONG\r\n").await?,
                ["INFO", ..] => {}
                _ => bail!("NATS answered {line}"),
            }
        }
        Ok(subjects)
    }

    async fn manage(&mut self, action: &str, body: &str) -> Result<()> {
        self.call(&self.request(&format!("$JS.API.{action}"), body), 1).await.map(drop)
    }
}

pub async fn rate(address: &str, stream: &str, batch: usize, length: Duration) -> Result<f64> {
    let mut admin = Client::connect(address).await?;
    let config = json!({ "name": stream, "retention": "workqueue", "storage": "file" });
    admin.manage(&format!("STREAM.CREATE.{stream}"), &config.to_string()).await?;
    let config = json!({ "durable_name": "all", "ack_policy": "explicit" });
    let consumer = json!({ "stream_name": stream, "config": config }).to_string();
    admin.manage(&format!("CONSUMER.CREATE.{stream}.all"), &consumer).await?;
    let connect = async |_| Client::connect(address).await.map(Mutex::new);
    let clients = try_join_all((0..WORKERS).map(connect)).await?;
    let (body, next) = ("x".repeat(BODY_BYTES), format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.all"));
    let cycle = async |worker: usize| {
        let client = &mut *clients.get(worker).context("no such worker")?.lock().await;
        client.call(&client.request(stream, &body).repeat(batch), batch).await?;
        // Each worker has sent as many as it asks for, so the pull is always filled.
        let pulled = client.call(&client.request(&next, &batch.to_string()), batch).await?;
        let acknowledge: String =
            pulled.iter().map(|reply| client.request(reply, "+ACK")).collect();
        client.call(&acknowledge, pulled.len()).await.map(|_| pulled.len())
    };
    let rate = measure(length, cycle).await;
    admin.manage(&format!("STREAM.DELETE.{stream}"), "").await?;
    rate
}
