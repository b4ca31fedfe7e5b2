//! Draining a backlog with polling consumers, or as the function of a trigger.

use super::requests::{Held, Requests};
use super::{Scenario, Workload};
use crate::lean::{Connection, Target};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use qferry_profiles::QueueType;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

const CONNECTIONS: u16 = 32;
const BATCH: usize = 10;

/// A standard queue, and how many messages of 1 KiB are put in it.
pub struct Backlog {
    target: Arc<Target>,
    requests: Requests,
    messages: usize,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "Records")]
    records: Vec<IgnoredAny>,
}

impl Backlog {
    pub async fn fill(endpoint: &str, queue: &str, batches: usize) -> Result<Self> {
        let workload = Workload {
            queue_type: QueueType::Classic,
            batch: BATCH as u8,
            size: 1024,
            connections: CONNECTIONS,
            seconds: 0,
            warmup: 0,
            interval: None,
            scenario: Scenario::Empty,
            scale: 0,
            groups: 1,
            delivery: None,
        };
        let (target, requests) =
            (Target::new(endpoint, None)?, Requests::new(&workload, vec![queue.into()]));
        let (queue, _) = requests.next_turn().context("there is no queue")?;
        let begun = AtomicUsize::new(0);
        let send = async |_| {
            let mut connection = Connection::new(&target);
            while begun.fetch_add(1, Relaxed) < batches {
                requests.send(&mut connection, queue, std::iter::repeat_n(0, BATCH)).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..CONNECTIONS).map(send)).await?;
        Ok(Self { target, requests, messages: batches * BATCH })
    }

    fn rate(&self, took: Duration) -> f64 {
        self.messages as f64 / took.as_secs_f64()
    }

    /// Messages a second, with 32 consumers that each receive ten and delete them.
    pub async fn poll(&self) -> Result<f64> {
        let (queue, _) = self.requests.next_turn().context("there is no queue")?;
        let (began, deleted) = (Instant::now(), AtomicUsize::new(0));
        let consume = async |_| {
            let (mut connection, mut last) = (Connection::new(&self.target), began);
            while deleted.load(Relaxed) < self.messages {
                let held: Vec<Held> = queue.receive(&mut connection, BATCH).await?;
                if !held.is_empty() {
                    queue.delete(&mut connection, &held).await?;
                    deleted.fetch_add(held.len(), Relaxed);
                    last = Instant::now();
                }
            }
            anyhow::Ok(last - began)
        };
        Ok(self.rate(
            try_join_all((0..CONNECTIONS).map(consume))
                .await?
                .into_iter()
                .max()
                .unwrap_or_default(),
        ))
    }

    /// Messages a second from the first call to the last, as a function that only reads its event.
    pub async fn serve(&self, listener: TcpListener) -> Result<f64> {
        let (sender, mut counts) = mpsc::channel(1024);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer_calls(stream, sender.clone()));
            }
        });
        let mut seen = counts.recv().await.context("no call came")?;
        let began = Instant::now();
        while seen < self.messages {
            seen += counts.recv().await.context("the calls stopped")?;
        }
        Ok(self.rate(began.elapsed()))
    }
}

async fn answer_calls(stream: TcpStream, counts: mpsc::Sender<usize>) -> Result<()> {
    let (mut stream, mut line, mut body) =
        (BufReader::with_capacity(64 << 10, stream), String::new(), Vec::new());
    while stream.read_line(&mut line).await? > 0 {
        if let Some(length) = line.strip_prefix("content-length:") {
            body.resize(length.trim().parse()?, 0);
        } else if line == "\r\n" {
            stream.read_exact(&mut body).await?;
            let event: Event = serde_json::from_slice(&body)?;
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nnull").await?;
            counts.send(event.records.len()).await?;
        }
        line.clear();
    }
    Ok(())
}
