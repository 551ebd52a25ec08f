//! One client's connection: reading its lines, routing them, and winding down when it goes.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use acpkit_session::Host;
use agent_client_protocol::v1::schema::{CancelNotification, InitializeRequest};
use agent_client_protocol::{Agent, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures::{Sink, Stream, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::AcpOptions;
use crate::client::Editor;
use crate::lines::{self, Line};
use crate::outbox::Outbox;
use crate::requests::Requests;

/// How long the last turns and the last output may take, once the client has gone.
const WIND_DOWN: Duration = Duration::from_secs(5);

/// How a connection is ended from our side.
#[derive(Clone, Default)]
pub struct Drain {
    /// Further requests are refused, and the connection ends when those under way have.
    pub begun: CancellationToken,
    /// It ends now, and its turns are cancelled.
    pub overdue: CancellationToken,
}

/// Serves one client, one JSON-RPC message to a line, until it closes either stream.
pub async fn serve(
    host: Arc<Host>,
    options: AcpOptions,
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    serve_lines(host, options, lines::read(reader), lines::write(writer), Drain::default()).await
}

/// As [`serve`], on a transport that has its own framing. Each item that `outgoing` gets is some whole lines.
pub async fn serve_lines(
    host: Arc<Host>,
    options: AcpOptions,
    incoming: impl Stream<Item = io::Result<Line>> + Send + 'static,
    outgoing: impl Sink<Vec<u8>> + Send + 'static,
    drain: Drain,
) -> io::Result<()> {
    let outbox = Arc::new(Outbox::default());
    let requests = Arc::new(Requests {
        host,
        options,
        drain,
        editor: OnceLock::new(),
        sessions: Default::default(),
        tasks: TaskTracker::new(),
    });
    // As tasks, these share a worker with the turns that they wake, and that is much of the latency.
    let mut writing = AbortOnDropHandle::new(tokio::spawn({
        let outbox = outbox.clone();
        async move { outbox.write_to(outgoing).await }
    }));
    let mut routing = AbortOnDropHandle::new(tokio::spawn(route(requests.clone(), outbox.clone(), incoming)));
    let (routed, client_reads) = tokio::select! {
        routed = &mut routing => (routed?, true),
        _ = &mut writing => (Ok(()), false),
    };
    outbox.close();
    wind_down(&requests).await;
    if client_reads {
        let _ = tokio::time::timeout(WIND_DOWN, writing).await;
    }
    routed
}

/// Cancels every turn, waits for the replies that are still owed, and closes the sessions.
async fn wind_down(requests: &Requests) {
    requests.tasks.close();
    requests.cancel_all();
    let _ = tokio::time::timeout(WIND_DOWN, requests.tasks.wait()).await;
    requests.close_all();
}

/// Ends when a drain has left nothing to wait for.
async fn drained(requests: Arc<Requests>) {
    let Drain { begun, overdue } = &requests.drain;
    let finished = async {
        begun.cancelled().await;
        requests.tasks.close();
        requests.tasks.wait().await;
    };
    overdue.run_until_cancelled(finished).await;
}

async fn route(
    requests: Arc<Requests>,
    outbox: Arc<Outbox>,
    incoming: impl Stream<Item = io::Result<Line>> + Send + 'static,
) -> io::Result<()> {
    let outgoing = futures::sink::unfold(outbox.clone(), async |outbox, line: String| {
        outbox.line(&without_echo(line));
        Ok::<_, io::Error>(outbox)
    });
    let state = (incoming.take_until(drained(requests.clone())).boxed(), requests.clone(), outbox.clone());
    let incoming = futures::stream::unfold(state, async |mut state| {
        let (lines, requests, outbox) = &mut state;
        loop {
            outbox.ready_for_requests().await;
            match lines.next().await {
                Some(Ok(Line::Message(line))) => return Some((Ok(line), state)),
                Some(Ok(Line::Refused(reply))) => outbox.line(&reply),
                Some(Err(error)) => return Some((Err(error), state)),
                None => break,
            }
        }
        // Lets the router take in the last lines, whose replies a script that has closed its end still awaits.
        tokio::time::sleep(Duration::from_millis(1)).await;
        wind_down(requests).await;
        None
    });
    let (on_initialize, on_cancel) = (requests.clone(), requests.clone());
    // Handlers run one at a time, so none may wait.
    let routed = Agent
        .v1()
        .on_receive_request(
            async move |request: InitializeRequest, responder, connection| {
                let editor =
                    Editor::new(connection, outbox.clone(), &request.client_capabilities, &on_initialize.options);
                let _ = on_initialize.editor.set(editor.into());
                responder.erase_to_json().respond(on_initialize.describe(&request.client_capabilities))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: UntypedMessage, responder, _| {
                requests.start(request, responder);
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                on_cancel.cancel(&cancel.session_id.0);
                Ok(())
            },
            on_receive_notification!(),
        )
        // The crate would otherwise keep these, in case a handler turned up.
        .on_receive_notification(async |_: UntypedMessage, _| Ok(()), on_receive_notification!())
        .connect_to(Lines::new(Box::pin(outgoing), Box::pin(incoming)));
    routed.await.map_err(|error| io::Error::other(error.to_string()))
}

/// The crate's errors quote the whole of what they refuse, which could be more than the client can read.
fn without_echo(line: String) -> String {
    const MAX_ECHO: usize = 10_000;
    let is_long_error = line.len() > MAX_ECHO && line[..line.floor_char_boundary(200)].contains(r#""error":{"#);
    match is_long_error.then(|| serde_json::from_str::<Value>(&line)) {
        Some(Ok(mut reply)) if reply["error"].is_object() => {
            reply["error"]["data"].take();
            reply.to_string()
        }
        _ => line,
    }
}
