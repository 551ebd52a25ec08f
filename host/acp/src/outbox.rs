//! Everything on its way to one client, in order.
//!
//! Chunks of one message that are still queued are joined, so a fast model or a slow reader makes for fewer lines,
//! not more memory. A chunk that finds the line idle goes at once.

use std::io::{self, Write as _};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use acpkit_core::{SessionId, lock};
use futures::{Sink, SinkExt};
use serde_json::Value;
use tokio::sync::Notify;

/// With this much queued, whatever produces updates waits. It is what a pipe holds, so that a replay's next batch is
/// made while the client reads the last.
const PRODUCERS_WAIT: usize = 64 << 10;
/// With this much, we stop reading requests, whose replies would add to it.
const READER_WAITS: usize = 64 << 20;
const MAX_CHUNK: usize = 64 << 10;
/// Chunks that follow each other this closely are a burst, which may wait [`LINGER`] for more.
const BURST: Duration = Duration::from_micros(200);
const LINGER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    /// There is something to write.
    filled: Notify,
    /// There is a whole line to write.
    urgent: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Follows `lines`, and may still grow.
    chunk: Option<Chunk>,
    /// Bytes that the writer has taken and not finished with.
    writing: usize,
    closed: bool,
}

struct Chunk {
    session: SessionId,
    kind: &'static str,
    message: String,
    text: String,
}

impl Queue {
    fn has_room(&self, limit: usize) -> bool {
        self.closed || self.lines.len() + self.chunk.as_ref().map_or(0, |chunk| chunk.text.len()) + self.writing < limit
    }

    fn is_one_chunk(&self) -> bool {
        self.lines.is_empty() && self.chunk.is_some()
    }

    /// `update` writes the update's JSON.
    fn notify(&mut self, session: &SessionId, update: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) {
        let lines = &mut self.lines;
        let head = write!(
            lines,
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":"#
        );
        head.and_then(|()| update(lines)).expect("writing to memory cannot fail");
        lines.extend(b"}}\n");
    }

    fn end_chunk(&mut self) {
        let Some(Chunk { session, kind, message, text }) = self.chunk.take() else { return };
        self.notify(&session, |out| {
            write!(out, r#"{{"sessionUpdate":"{kind}","messageId":"#)?;
            serde_json::to_writer(&mut *out, &message)?;
            out.extend(br#","content":{"type":"text","text":"#);
            serde_json::to_writer(&mut *out, &text)?;
            write!(out, "}}}}")
        });
    }
}

impl Outbox {
    fn push(&self, add: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        if queue.closed {
            return;
        }
        let was_empty = queue.lines.is_empty() && queue.chunk.is_none();
        let had_line = !queue.lines.is_empty();
        add(&mut queue);
        let has_line = !queue.lines.is_empty();
        drop(queue);
        if was_empty {
            self.filled.notify_one();
        }
        if has_line && !had_line {
            self.urgent.notify_waiters();
        }
    }

    pub(crate) fn line(&self, line: &str) {
        self.push(|queue| {
            queue.end_chunk();
            queue.lines.extend(line.as_bytes());
            queue.lines.push(b'\n');
        });
    }

    pub(crate) fn update(&self, session: &SessionId, update: &Value) {
        self.push(|queue| {
            queue.end_chunk();
            queue.notify(session, |out| Ok(serde_json::to_writer(out, update)?));
        });
    }

    /// More of a message's text. `kind` is the update's name.
    pub(crate) fn chunk(&self, session: &SessionId, kind: &'static str, message: &str, mut text: &str) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(MAX_CHUNK));
            self.push(|queue| match &mut queue.chunk {
                Some(open)
                    if (&open.session, open.kind, &*open.message) == (session, kind, message)
                        && open.text.len() < MAX_CHUNK =>
                {
                    open.text += piece;
                }
                _ => {
                    queue.end_chunk();
                    queue.chunk =
                        Some(Chunk { session: session.clone(), kind, message: message.into(), text: piece.into() });
                }
            });
            text = rest;
        }
    }

    pub(crate) async fn ready_for_updates(&self) {
        self.below(PRODUCERS_WAIT).await;
    }

    pub(crate) async fn ready_for_requests(&self) {
        self.below(READER_WAITS).await;
    }

    async fn below(&self, limit: usize) {
        let is_below = || lock(&self.queue).has_room(limit);
        while !is_below() {
            let drained = self.drained.notified();
            if !is_below() {
                drained.await;
            }
        }
    }

    /// Takes nothing more. The writer ends once it has written what is queued.
    pub(crate) fn close(&self) {
        lock(&self.queue).closed = true;
        self.filled.notify_one();
        self.drained.notify_waiters();
    }

    /// Writes until the outbox is closed and empty, or the client has gone.
    pub(crate) async fn write_to(&self, writer: impl Sink<Vec<u8>>) {
        let mut writer = std::pin::pin!(writer);
        let mut last_chunk: Option<Instant> = None;
        loop {
            let urgent = self.urgent.notified();
            let only_chunk = lock(&self.queue).is_one_chunk();
            if only_chunk && last_chunk.is_some_and(|last| last.elapsed() < BURST) {
                let _ = tokio::time::timeout(LINGER, urgent).await;
            }
            let (batch, closed) = {
                let mut queue = lock(&self.queue);
                queue.end_chunk();
                queue.writing = queue.lines.len();
                (std::mem::take(&mut queue.lines), queue.closed)
            };
            match (batch.is_empty(), closed) {
                (true, true) => return,
                (true, false) => self.filled.notified().await,
                (false, _) => {
                    if writer.send(batch).await.is_err() {
                        return;
                    }
                    last_chunk = only_chunk.then(Instant::now);
                    lock(&self.queue).writing = 0;
                    self.drained.notify_waiters();
                }
            }
        }
    }
}
