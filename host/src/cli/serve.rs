//! `acpkit run`, `serve` and `mcp`.

use std::process::ExitCode;
use std::time::Duration;

use acpkit_host::{AcpOptions, Error, Host, Options, Runtime, ServeOptions, Setup, serve_mcp, serve_stdio, stdio};

use crate::input::working_directory;
use crate::{INTERRUPTED, Result, interrupted, print, process};

/// How long cancelled turns may take to end, once the process is to exit.
const LAST_TURNS: Duration = Duration::from_secs(3);

pub(crate) async fn run(target: &str, mut acp: AcpOptions, options: Options) -> Result {
    acp.login_program = std::env::current_exe().ok();
    let host = Runtime::new(options)?.host_target(target).await?;
    let failed = |error| Error::Failed(format!("the connection failed: {error}"));
    tokio::spawn(process::give_back_memory_in_lulls(host.clone()));
    leaving_no_turn(&host, async { serve_stdio(host.clone(), acp).await.map_err(failed) }).await
}

pub(crate) async fn serve(target: &str, flags: ServeOptions, acp: AcpOptions, options: Options) -> Result {
    process::allow_many_files();
    let server = Runtime::new(options)?.listen(target, flags, acp).await?;
    process::give_back_memory();
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let signals = async {
        interrupted().await;
        let _ = stop.send(());
        interrupted().await;
    };
    let serving = async {
        print(server.url())?;
        server.run(async { _ = stopped.await }).await;
        Ok(ExitCode::SUCCESS)
    };
    // The signals first, so that they are caught by the time that anyone knows the address.
    tokio::select! {
        biased;
        () = signals => Ok(INTERRUPTED.into()),
        served = serving => served,
    }
}

pub(crate) async fn mcp(target: &str, options: Options) -> Result {
    let runtime = Runtime::new(options)?;
    let (host, (reader, writer)) = (runtime.host(runtime.load_tools(target).await?).await?, stdio());
    tokio::spawn(process::give_back_memory_in_lulls(host.clone()));
    leaving_no_turn(&host, serve_mcp(host.clone(), Setup::in_directory(working_directory()?), reader, writer)).await
}

/// A turn is signed only as it ends, so a signal must not just drop it.
async fn leaving_no_turn(host: &Host, serving: impl Future<Output = Result<()>>) -> Result {
    let status = until_interrupted(serving).await;
    let _ = tokio::time::timeout(LAST_TURNS, host.cancel_turns()).await;
    status
}

pub(crate) async fn until_interrupted(serving: impl Future<Output = Result<()>>) -> Result {
    tokio::select! {
        served = serving => served.map(|()| ExitCode::SUCCESS),
        () = interrupted() => Ok(INTERRUPTED.into()),
    }
}
