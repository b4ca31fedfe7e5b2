//! A Valkey stream with a consumer group. The commands of each step travel together.

use crate::socket::Socket;
use crate::{BODY_BYTES, WORKERS, measure};
use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use std::time::Duration;
use tokio::sync::Mutex;

fn command(words: &[&str]) -> String {
    let counted = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", words.len(), counted.collect::<String>())
}

/// Sends commands, and returns the strings in their replies, without the arrays around them.
async fn call(socket: &mut Socket, commands: &str, mut replies: usize) -> Result<Vec<String>> {
    socket.write(commands).await?;
    let mut strings = Vec::new();
    while replies > 0 {
        replies -= 1;
        let line = socket.line().await?;
        match line.split_at_checked(1) {
            Some(("*" | "$", "-1") | ("+" | ":", _)) => {}
            Some(("*", count)) => replies += count.parse::<usize>()?,
            Some(("$", length)) => strings.push(socket.counted(length.parse()?).await?),
            _ => bail!("Valkey answered {line}"),
        }
    }
    Ok(strings)
}

pub async fn rate(address: &str, stream: &str, batch: usize, length: Duration) -> Result<f64> {
    let mut admin = Socket::connect(address).await?;
    call(&mut admin, &command(&["XGROUP", "CREATE", stream, "all", "$", "MKSTREAM"]), 1).await?;
    let connect = async |_| Socket::connect(address).await.map(Mutex::new);
    let sockets = try_join_all((0..WORKERS).map(connect)).await?;
    let add = command(&["XADD", stream, "*", "body", &"x".repeat(BODY_BYTES)]).repeat(batch);
    let count = batch.to_string();
    let read = ["XREADGROUP", "GROUP", "all", "one", "COUNT", &count, "BLOCK", "1000", "STREAMS"];
    let read = command(&[&read[..], &[stream, ">"]].concat());
    let cycle = async |worker: usize| {
        let socket = &mut *sockets.get(worker).context("no such worker")?.lock().await;
        call(socket, &add, batch).await?;
        // The stream's name, and then an id, a field and a value for each entry.
        let entries = call(socket, &read, 1).await?;
        let ids: Vec<&str> = entries.iter().skip(1).step_by(3).map(String::as_str).collect();
        if !ids.is_empty() {
            let acknowledge = command(&[&["XACK", stream, "all"], &ids[..]].concat());
            call(socket, &(acknowledge + &command(&[&["XDEL", stream], &ids[..]].concat())), 2)
                .await?;
        }
        Ok(ids.len())
    };
    let rate = measure(length, cycle).await;
    call(&mut admin, &command(&["DEL", stream]), 1).await?;
    rate
}
