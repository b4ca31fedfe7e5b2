//! Moves frames between the wire and the sessions.

use super::dial::{MAX_FRAME_BYTES, Wire, broken, dial};
use super::session::Session;
use super::{ANSWER_TIMEOUT, Channel};
use crate::client::{Answer, Endpoint, Fault};
use fe2o3_amqp::frames::amqp::{Frame, FrameBody};
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use qferry_contract::Meter;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

/// More than a frame's header and a `transfer` take.
const FRAME_OVERHEAD: u32 = 128;
const MIN_FRAME_BYTES: u32 = 512;

/// Dropping it closes the socket.
pub struct Connection {
    /// The broker's credit and windows bound what waits here.
    outbox: UnboundedSender<Frame>,
    sessions: Arc<Mutex<Sessions>>,
    channel_max: u16,
    frame_payload: usize,
    meter: Arc<Meter>,
    pump: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Sessions {
    /// A number stays taken until the broker has ended its side.
    by_our_channel: HashMap<u16, Arc<Session>>,
    ours_by_theirs: HashMap<u16, u16>,
    ended: Option<Fault>,
    frames_read: u64,
}

/// Ends every session, however the task that moves frames stops.
struct Ending(Arc<Mutex<Sessions>>, Fault);

impl Drop for Ending {
    fn drop(&mut self) {
        let mut sessions = self.0.lock();
        sessions.by_our_channel.drain().for_each(|(_, session)| session.end(self.1.clone()));
        sessions.ended = Some(self.1.clone());
    }
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, meter: Arc<Meter>) -> Answer<Self> {
        meter.count("connect");
        let (wire, open) =
            timeout(ANSWER_TIMEOUT, dial(endpoint)).await.map_err(|_| Fault::silence())??;
        let (outbox, frames) = mpsc::unbounded_channel();
        let sessions = Arc::<Mutex<Sessions>>::default();
        let idle = open.idle_time_out.filter(|millis| *millis > 0).unwrap_or(u32::MAX);
        let heartbeat = Duration::from_millis((idle / 2).clamp(100, 30_000).into());
        let mut ending = Ending(Arc::clone(&sessions), Fault::unavailable("the connection ended"));
        let pump = tokio::spawn(async move {
            let (sink, stream) = wire.split();
            let ended = tokio::select! {
                ended = read(stream, &ending.0) => ended,
                ended = write(sink, frames, heartbeat) => ended,
            };
            if let Err(fault) = ended {
                ending.1 = fault;
            }
            drop(ending);
        });
        let frame_bytes = open.max_frame_size.0.clamp(MIN_FRAME_BYTES, MAX_FRAME_BYTES);
        Ok(Self {
            outbox,
            sessions,
            channel_max: open.channel_max.0,
            frame_payload: (frame_bytes - FRAME_OVERHEAD) as usize,
            meter,
            pump: AbortOnDropHandle::new(pump),
        })
    }

    pub fn is_open(&self) -> bool {
        self.sessions.lock().ended.is_none()
    }

    /// Runs `exchange`. If it fails, and the broker has sent no frame at all in that time, the
    /// connection is taken for dead and closed.
    pub async fn close_if_silent<T>(&self, exchange: impl Future<Output = Answer<T>>) -> Answer<T> {
        let before = self.sessions.lock().frames_read;
        let answer = exchange.await;
        if answer.is_err() && self.sessions.lock().frames_read == before {
            self.pump.abort();
        }
        answer
    }

    /// The channel keeps `token_user` for as long as it lives.
    pub fn begin(&self, token_user: Arc<()>) -> Answer<Channel> {
        let mut sessions = self.sessions.lock();
        sessions.ended.clone().map_or(Ok(()), Err)?;
        let taken = &mut sessions.by_our_channel;
        let number = (0..=self.channel_max).find(|number| !taken.contains_key(number));
        let number = number.ok_or_else(|| {
            Fault::unavailable(format!("all {} links of the connection are in use", taken.len()))
        })?;
        let session = Arc::new(Session::begin(number, self.outbox.clone(), self.frame_payload));
        taken.insert(number, Arc::clone(&session));
        Ok(Channel::new(session, Arc::clone(&self.meter), token_user))
    }
}

async fn read(mut stream: SplitStream<Wire>, sessions: &Mutex<Sessions>) -> Answer<()> {
    while let Some(Frame { channel, body }) = stream.next().await.transpose().map_err(broken)? {
        let mut sessions = sessions.lock();
        sessions.frames_read += 1;
        match &body {
            FrameBody::Close(close) => {
                // Its condition is about the connection, and says nothing of any queue.
                let why = close.error.as_ref().and_then(|error| error.description.as_deref());
                return Err(Fault::unavailable(why.unwrap_or("the connection was closed")));
            }
            FrameBody::Empty => continue,
            FrameBody::Begin(begin) => {
                sessions.ours_by_theirs.extend(begin.remote_channel.map(|ours| (channel, ours)));
            }
            _ => {}
        }
        let Some(ours) = sessions.ours_by_theirs.get(&channel).copied() else { continue };
        let is_last = matches!(body, FrameBody::End(_));
        if let Some(session) = sessions.by_our_channel.get(&ours) {
            session.take_in(body);
        }
        if is_last {
            sessions.ours_by_theirs.remove(&channel);
            sessions.by_our_channel.remove(&ours);
        }
    }
    Ok(())
}

async fn write(
    mut sink: SplitSink<Wire, Frame>,
    mut frames: UnboundedReceiver<Frame>,
    heartbeat: Duration,
) -> Answer<()> {
    while let Some(first) = timeout(heartbeat, frames.recv()).await.unwrap_or(Some(Frame::empty()))
    {
        sink.feed(first).await.map_err(broken)?;
        while let Ok(frame) = frames.try_recv() {
            sink.feed(frame).await.map_err(broken)?;
        }
        sink.flush().await.map_err(broken)?;
    }
    Ok(())
}
