//! The process's own standard streams, as a transport.

use std::io;
use std::sync::Arc;

use acpkit_session::Host;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{AcpOptions, serve};

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves one client on stdin and stdout, until it closes either.
pub async fn serve_stdio(host: Arc<Host>, options: AcpOptions) -> io::Result<()> {
    let (reader, writer) = stdio();
    serve(host, options, reader, writer).await
}

/// Stdin and stdout.
pub fn stdio() -> (impl AsyncRead + Send + Unpin, impl AsyncWrite + Send + Unpin) {
    let (reader, writer) = pollable::streams();
    (reader.unwrap_or_else(|| Box::new(tokio::io::stdin())), writer.unwrap_or_else(|| Box::new(tokio::io::stdout())))
}

/// Tokio's own stdio hands every read and write to another thread. Pipes and sockets can do without that.
#[cfg(unix)]
mod pollable {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;

    use tokio::net::UnixStream;
    use tokio::net::unix::pipe::{Receiver, Sender};

    use super::{Reader, Writer};

    pub(super) fn streams() -> (Option<Reader>, Option<Writer>) {
        let reader = match copy(io::stdin()).map(socket) {
            Some(Ok(socket)) => socket.map(|it| Box::new(it) as Reader),
            Some(Err(other)) => Receiver::from_file(other).ok().map(|it| Box::new(it) as Reader),
            None => None,
        };
        let writer = match copy(io::stdout()).map(socket) {
            Some(Ok(socket)) => socket.map(|it| Box::new(it) as Writer),
            Some(Err(other)) => Sender::from_file(other).ok().map(|it| Box::new(it) as Writer),
            None => None,
        };
        (reader, writer)
    }

    fn copy(stream: impl AsFd) -> Option<File> {
        stream.as_fd().try_clone_to_owned().ok().map(File::from)
    }

    /// Gives the file back if it is not a socket.
    fn socket(file: File) -> Result<Option<UnixStream>, File> {
        if !file.metadata().is_ok_and(|found| found.file_type().is_socket()) {
            return Err(file);
        }
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        Ok(socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket)).ok())
    }
}

#[cfg(not(unix))]
mod pollable {
    pub(super) fn streams() -> (Option<super::Reader>, Option<super::Writer>) {
        (None, None)
    }
}
