//! One WebSocket, as either end uses it: a text message for each line, pings, and a proper close.

use std::time::Duration;

use acpkit_core::text;
use bytes::Bytes;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

const PING_EVERY: Duration = Duration::from_secs(20);
/// A peer that sends nothing for this long, not even a pong, has gone.
const SILENCE: Duration = Duration::from_secs(40);
/// How long a peer may leave our messages unread.
const STALL: Duration = Duration::from_secs(120);
const LAST_WAIT: Duration = Duration::from_secs(2);
/// The library's own buffers would be most of an idle connection's memory.
const BUFFER: usize = 8 << 10;

/// The user's end of a socket. Dropping `outgoing` closes it, and `incoming` ends when it has closed.
pub(crate) struct Link {
    pub incoming: mpsc::Receiver<String>,
    /// Each item is some whole lines.
    pub outgoing: mpsc::Sender<Vec<u8>>,
}

/// Why a socket ends.
struct Ending {
    /// What to tell the peer, if it is we who end it.
    code: Option<CloseCode>,
    why: String,
}

impl Ending {
    fn ours(code: CloseCode, why: impl Into<String>) -> Self {
        Self { code: Some(code), why: why.into() }
    }

    fn theirs(why: impl ToString) -> Self {
        Self { code: None, why: why.to_string() }
    }
}

/// Takes over a stream that has been upgraded. The future carries the messages, and in the end says why it stopped.
pub(crate) fn open<S>(stream: S, role: Role, max_message: usize) -> (Link, impl Future<Output = String>)
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let ((received, incoming), (outgoing, to_send)) = (mpsc::channel(1), mpsc::channel(1));
    let config = WebSocketConfig::default().read_buffer_size(BUFFER).write_buffer_size(BUFFER);
    let config = config.max_message_size(Some(max_message)).max_frame_size(Some(max_message));
    let carry = async move {
        let (mut sink, mut source) = WebSocketStream::from_raw_socket(stream, role, Some(config)).await.split();
        let Ending { code, why } = tokio::select! {
            ending = receive(&mut source, received, max_message) => ending,
            ending = send(&mut sink, to_send, role) => ending,
        };
        let mut socket = sink.reunite(source).expect("they were split above");
        let farewell = async {
            match code {
                Some(code) => socket.close(Some(CloseFrame { code, reason: why.as_str().into() })).await.ok()?,
                // The library has queued the answer to a close.
                None => socket.flush().await.ok()?,
            }
            if code == Some(CloseCode::Size) {
                // Closing on unread bytes would reset the connection, and the peer would never see why.
                return tokio::io::copy(socket.get_mut(), &mut tokio::io::sink()).await.ok();
            }
            while socket.next().await?.is_ok() {}
            None
        };
        let _ = timeout(LAST_WAIT, farewell).await;
        why
    };
    (Link { incoming, outgoing }, carry)
}

async fn receive<S>(source: &mut SplitStream<WebSocketStream<S>>, to: mpsc::Sender<String>, most: usize) -> Ending
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    loop {
        let Ok(message) = timeout(SILENCE, source.next()).await else {
            return Ending::ours(CloseCode::Error, "the other end did not answer a ping");
        };
        return match message {
            Some(Ok(Message::Text(text))) => {
                // Whoever has stopped listening may still have something to send.
                let _ = to.send(text.as_str().into()).await;
                continue;
            }
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => continue,
            Some(Ok(Message::Binary(_))) => Ending::ours(CloseCode::Unsupported, "messages must be text"),
            Some(Ok(Message::Close(Some(frame)))) if !frame.reason.is_empty() => {
                Ending::theirs(text::one_line(&frame.reason, 200))
            }
            Some(Ok(Message::Close(_))) | None => Ending::theirs("the other end closed it"),
            Some(Err(Error::Capacity(_))) => {
                Ending::ours(CloseCode::Size, format!("a message is over the limit of {} MiB", most >> 20))
            }
            Some(Err(Error::Utf8(_))) => Ending::ours(CloseCode::Invalid, "a message is not UTF-8"),
            Some(Err(error)) => Ending::theirs(error),
        };
    }
}

async fn send<S>(
    sink: &mut SplitSink<WebSocketStream<S>, Message>,
    mut from: mpsc::Receiver<Vec<u8>>,
    role: Role,
) -> Ending
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    // Both ends show this.
    let leaving = if role == Role::Server { "the server closed it" } else { "the client closed it" };
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    loop {
        let sent = tokio::select! {
            _ = pings.tick() => timeout(STALL, sink.send(Message::Ping(Bytes::new()))).await,
            lines = from.recv() => match lines {
                Some(lines) => timeout(STALL, send_lines(sink, lines.into())).await,
                None => return Ending::ours(CloseCode::Away, leaving),
            },
        };
        match sent {
            Ok(Ok(())) => {}
            Ok(Err(error)) => return Ending::theirs(error),
            Err(_) => return Ending::theirs("the other end stopped reading"),
        }
    }
}

async fn send_lines<S>(sink: &mut SplitSink<WebSocketStream<S>, Message>, lines: Bytes) -> Result<(), Error>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        sink.feed(Message::Text(lines.slice_ref(line).try_into()?)).await?;
    }
    sink.flush().await
}
