//! Child processes: what they inherit, and how they end.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::ExitStatus;

use acpkit_core::Secrets;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::Command;

/// This process's environment, less anything that is or looks like a key.
#[derive(Clone)]
pub struct ChildEnvironment {
    /// Variables that hold providers' keys, whatever they are called.
    pub key_variables: Vec<String>,
    pub secrets: Secrets,
}

impl ChildEnvironment {
    /// A command that inherits only what is safe to.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars_os().filter(|(name, value)| self.passes(name, value)));
        command
    }

    fn passes(&self, name: &OsString, value: &OsString) -> bool {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let has_password = value.contains('@') && url::Url::parse(&value).is_ok_and(|url| url.password().is_some());
        let is_collectors_key = name.starts_with("OTEL_") && name.ends_with("_HEADERS");
        !has_password
            && !is_collectors_key
            && !is_named_like_secret(&name)
            && !self.key_variables.iter().any(|variable| *variable == name)
            && self.secrets.scrub(&value) == value
    }
}

pub(crate) fn is_named_like_secret(name: &str) -> bool {
    const WORDS: [&str; 9] =
        ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS", "PAT", "AUTHORIZATION"];
    name.to_ascii_uppercase().split(['_', '-']).any(|word| WORDS.contains(&word))
}

/// A process and its descendants, which all end when this is dropped.
pub(crate) struct ProcessTree {
    pub child: Box<dyn ChildWrapper>,
    /// The first process's id, which is its session's.
    #[cfg_attr(not(unix), expect(dead_code))]
    leader: Option<u32>,
}

impl ProcessTree {
    /// Its own session also keeps it from the user's terminal.
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessSession);
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        command.spawn().map(|child| Self { leader: child.id(), child })
    }

    /// Waits for the first process only.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.child.start_kill();
        #[cfg(unix)]
        self.leader.into_iter().for_each(end_session);
    }
}

/// Ends what moved to another process group, as `timeout` and many test runners do.
#[cfg(unix)]
fn end_session(leader: u32) {
    use nix::sys::signal::{Signal, kill};
    use nix::unistd::{Pid, getsid};
    let mut ended = std::collections::HashSet::new();
    // A process may fork while we look, so we look until nothing is new.
    for _ in 0..100 {
        let listed = match cfg!(target_os = "linux") {
            true => std::fs::read_dir("/proc")
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| format!("{} ", it.file_name().display()))
                .collect(),
            false => std::process::Command::new("/bin/ps")
                .arg("-axopid=")
                .output()
                .map_or(String::new(), |it| String::from_utf8_lossy(&it.stdout).into()),
        };
        let processes = listed.split_whitespace().filter_map(|id| id.parse().ok().map(Pid::from_raw));
        let members = processes.filter(|id| getsid(Some(*id)).is_ok_and(|session| session.as_raw() as u32 == leader));
        if members.filter(|id| ended.insert(*id)).map(|id| kill(id, Signal::SIGKILL)).collect::<Vec<_>>().is_empty() {
            return;
        }
    }
}
