//! `acpkit sessions`, `audit` and `replay`.

use std::io::{BufWriter, stdout};
use std::path::Path;
use std::process::ExitCode;

use acpkit_host::core::blueprint::MESSAGES;
use acpkit_host::core::event::{Event, Origin, Owner, Place};
use acpkit_host::core::{SessionId, private, text};
use acpkit_host::store::{Archive, Query, State, Store, StoreError};
use acpkit_host::{AgentSource, Difference, Error, Options, Runtime};
use serde_json::{Value, json};

use crate::arguments::{Audit, Sessions};
use crate::input::read_stdin;
use crate::{Result, in_memory, note, print, save, timeline, written};

fn runtime(store: Option<String>) -> Result<Runtime> {
    let mut options = Options::default();
    options.store = store;
    Runtime::new(options)
}

/// A mistyped path must not become a new store, and look like one that has lost its sessions.
fn existing(store: Option<String>) -> Result<Runtime> {
    match store.as_deref().filter(|store| *store != "memory" && !store.contains("://")).map(Path::new) {
        Some(path) if !path.exists() => Err(Error::in_file(path, "there is no such store")),
        _ => runtime(store),
    }
}

pub(crate) async fn sessions(action: Sessions, store: Option<String>) -> Result {
    let runtime = if matches!(action, Sessions::Import { .. }) { runtime(store) } else { existing(store) }?;
    let store = &*runtime.store().await?;
    match action {
        Sessions::List { cwd, user, json } => {
            let cwd = cwd.map(|cwd| {
                cwd.canonicalize().or_else(|_| std::path::absolute(&cwd)).map_err(|error| Error::in_file(&cwd, error))
            });
            let mut sessions = store.list(Query { cwd: cwd.transpose()?, ..Query::default() }).await?;
            sessions.retain(|it| user.as_ref().is_none_or(|user| *user == it.owner.user));
            if json {
                return print(format_args!("{:#}", json!(sessions)));
            }
            let lines = sessions.iter().map(|it| {
                let line = format!(
                    "{}  {}  {}  {}  {}  {}",
                    it.id,
                    timeline::time(it.updated),
                    it.owner.user,
                    it.owner.agent,
                    it.cwd.display(),
                    it.title.as_deref().unwrap_or("-")
                );
                text::printable(&line).replace('\n', " ")
            });
            if sessions.is_empty() { Ok(ExitCode::SUCCESS) } else { print(lines.collect::<Vec<_>>().join("\n")) }
        }
        Sessions::Show { id, json: true } => {
            print(format_args!("{:#}", present(&id, &Archive::read(store, &id).await?.state()?)))
        }
        Sessions::Show { id, json: false } => print(timeline::timeline(&Archive::read(store, &id).await?.records()?)),
        Sessions::Export { id, output: None } => {
            let archive = runtime.folders()?.archive(store, &id).await?;
            written(archive.export(BufWriter::new(stdout().lock())))
        }
        Sessions::Export { id, output: Some(path) } => {
            let (archive, mut json) = (runtime.folders()?.archive(store, &id).await?, Vec::new());
            archive.export(&mut json).map_err(|error| Error::writing(&path, error))?;
            save(&path, &json, private::replace)?;
            Ok(ExitCode::SUCCESS)
        }
        Sessions::Import { file, cwd, agent, user } => print(import(&runtime, store, &file, &cwd, agent, user).await?),
        Sessions::Delete { ids } => {
            for id in &ids {
                // A mistyped id should not look like success, nor leave the job half done.
                if store.list(Query::of(id)).await?.is_empty() {
                    return Err(StoreError::NotFound(id.clone()).into());
                }
            }
            for id in &ids {
                runtime.folders()?.delete_session(store, id).await?;
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn present(id: &SessionId, state: &State) -> Value {
    let channels = Value::from_iter(state.channels.values().map(|(name, value)| (name, value.clone())));
    json!({
        "id": id,
        "agent": state.owner.agent,
        "title": state.title,
        "cwd": state.place.cwd,
        "additional_directories": state.place.additional_directories,
        "mcp_servers": state.place.mcp_servers,
        "options": state.chosen,
        "plan": state.plan,
        "metadata": state.metadata,
        "channels": channels,
        "messages": state.channels.messages(MESSAGES),
        "unfinished": state.run.is_some(),
        "usage": state.session_totals.usage,
    })
}

fn read_archive(file: &Path) -> Result<Archive> {
    let json = if file == Path::new("-") {
        read_stdin()?
    } else {
        text::read_file(file).map_err(|error| Error::in_file(file, error))?
    };
    Archive::parse(&json).map_err(|error| Error::in_file(file, error))
}

/// The session keeps its id unless that is taken.
async fn import(
    runtime: &Runtime,
    store: &dyn Store,
    file: &Path,
    cwd: &Path,
    agent: Option<String>,
    user: Option<String>,
) -> Result<SessionId> {
    let archive = read_archive(file)?;
    let (original, state) = (archive.id().clone(), archive.state().map_err(|error| Error::in_file(file, error))?);
    let agent = match agent {
        Some(target) => runtime.load_target(&target).await?.id().to_owned(),
        None => state.owner.agent,
    };
    let place = Place { cwd: cwd.canonicalize().map_err(|error| Error::in_file(cwd, error))?, ..Place::default() };
    let is_free = store.list(Query::of(&original)).await?.is_empty();
    let id = if is_free { original.clone() } else { SessionId::random() };
    runtime.folders()?.restore_scratch(&archive, &id).map_err(|error| Error::in_file(file, error))?;
    let user = user.unwrap_or_else(|| runtime.user().into());
    archive.copy(store, &id, Owner { user, agent }, Origin::Import(original), place).await?;
    Ok(id)
}

pub(crate) async fn audit(action: Audit) -> Result {
    let own_key = || Ok::<_, Error>(in_memory(Options::default())?.signer()?.public_key());
    let Audit::Verify { id, file, keys, store } = action else { return print(own_key()?) };
    let archive = match (id, file) {
        (Some(id), _) => Archive::read(&*existing(store)?.store().await?, &id).await?,
        (None, file) => read_archive(&file.unwrap_or_default())?,
    };
    if let Some(key) = keys.iter().find(|key| key.len() != 64 || !key.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Err(Error::Usage(format!(
            "{} is not a key: `acpkit audit key` prints one as 64 hexadecimal digits",
            text::code(key)
        )));
    }
    let keys = if keys.is_empty() { vec![own_key()?] } else { keys.iter().map(|key| key.to_lowercase()).collect() };
    let verified = archive
        .verify(&keys)
        .map_err(|error: StoreError| Error::Failed(format!("session {} does not verify: {error}", archive.id())))?;
    print(format_args!(
        "Verified. Events: {}. Signed turns: {}. Last signed hash: {}",
        verified.events, verified.turns, verified.head
    ))?;
    match verified.unsigned {
        0 => Ok(ExitCode::SUCCESS),
        count => print(format_args!("Events after the last receipt, which no signature covers: {count}.")),
    }
}

pub(crate) async fn replay(session: &str, target: Option<String>, mut options: Options) -> Result {
    let (archive, is_foreign) = match session.parse::<SessionId>() {
        Ok(id) if !Path::new(session).is_file() => {
            (Archive::read(&*existing(options.store.clone())?.store().await?, &id).await?, false)
        }
        _ => (read_archive(session.as_ref())?, true),
    };
    let state = archive.state()?;
    // Building source runs its code, so a log that someone else wrote cannot choose it.
    let is_imported =
        archive.records()?.iter().any(|record| matches!(record.event, Event::Opened { origin: Origin::Import(_), .. }));
    if target.is_none() && (is_foreign || is_imported) && acpkit_host::is_source(&state.owner.agent, &options.paths) {
        return Err(Error::Usage(format!(
            "this session was recorded by {}; to build and run that, give it as the target",
            text::code(&state.owner.agent)
        )));
    }
    if target.is_none() && state.owner.agent.starts_with("oci://") {
        let agent = text::code(&state.owner.agent);
        return Err(Error::Usage(format!(
            "this session was recorded by {agent}; give the version to replay as the target"
        )));
    }
    (options.no_mcp, options.mcp_config) = (true, None);
    let runtime = in_memory(options)?;
    let agent = runtime.load_tools(&target.unwrap_or(state.owner.agent)).await?;
    let replayed = runtime.host(agent).await?.replay(&archive).await?;
    let Some(Difference { place, recorded, now }) = replayed.difference else {
        if replayed.steps == 0 {
            note("The session has no finished step to replay.");
        }
        return print(format_args!("No difference. Turns: {}. Steps: {}.", replayed.turns, replayed.steps));
    };
    print(format_args!("Difference in {place}\n  recorded: {recorded}\n  now:      {now}")).map(|_| ExitCode::FAILURE)
}
