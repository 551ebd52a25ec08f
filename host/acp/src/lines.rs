//! Messages on a byte stream, one to a line.

use std::io;

use agent_client_protocol::ErrorCode;
use futures::{Sink, Stream};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::wire;

/// The longest message, in bytes.
pub const MAX_LINE: usize = 64 << 20;

/// What a transport has received.
pub enum Line {
    /// Text that is worth parsing.
    Message(String),
    /// The reply to what was not.
    Refused(String),
}

impl Line {
    /// What the bytes of one message come to.
    pub fn of(mut bytes: Vec<u8>) -> Self {
        acpkit_core::mend_surrogates(&mut bytes);
        String::from_utf8(bytes)
            .map_or_else(|_| Self::refusal(ErrorCode::PARSE_ERROR, "the message is not UTF-8"), Self::Message)
    }

    fn refusal(code: ErrorCode, why: &str) -> Self {
        Self::Refused(json!({"jsonrpc": "2.0", "id": null, "error": wire::error(code, why)}).to_string())
    }
}

/// The lines of a stream. The protocol's crate would end the connection over one that is not text, and has no limit
/// on length.
pub fn read(reader: impl AsyncRead + Unpin) -> impl Stream<Item = io::Result<Line>> {
    futures::stream::unfold(BufReader::with_capacity(64 << 10, reader), async |mut reader| {
        Some((next(&mut reader).await.transpose()?, reader))
    })
}

/// Writes and flushes each item.
pub fn write(writer: impl AsyncWrite + Unpin) -> impl Sink<Vec<u8>, Error = io::Error> {
    futures::sink::unfold(writer, async |mut writer, lines: Vec<u8>| {
        writer.write_all(&lines).await?;
        writer.flush().await.map(|()| writer)
    })
}

async fn next(reader: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<Option<Line>> {
    loop {
        let mut line = Vec::new();
        let mut read_some =
            async |line: &mut Vec<u8>| (&mut *reader).take(MAX_LINE as u64).read_until(b'\n', line).await;
        match read_some(&mut line).await? {
            0 => return Ok(None),
            MAX_LINE if !line.ends_with(b"\n") => {
                while line.len() == MAX_LINE && !line.ends_with(b"\n") {
                    line.clear();
                    read_some(&mut line).await?;
                }
                return Ok(Some(Line::refusal(ErrorCode::INVALID_REQUEST, "the message is over the limit of 64 MiB")));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(Line::of(line))),
        }
    }
}
