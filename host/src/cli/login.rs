//! `acpkit login`.

use std::io::{IsTerminal, stdin};

use acpkit_host::core::http::BoundSecret;
use acpkit_host::core::text;
use acpkit_host::{Credentials, Error, Runtime};

use crate::{Result, note, print};

pub(crate) fn login(runtime: &Runtime, name: Option<String>, hosts: Vec<String>, remove: bool) -> Result {
    let (providers, path): (Vec<_>, _) = (runtime.models().providers().collect(), runtime.home().credentials_file());
    let name = match name {
        Some(name) => name,
        None if stdin().is_terminal() => {
            note(format_args!("Which provider? ({})", providers.join(", ")));
            read_line()?
        }
        None => return Err(Error::Usage(format!("name a provider ({}) or a secret", text::names(&providers)))),
    };
    let update = |change: &mut dyn FnMut(&mut Credentials)| {
        Credentials::update(&path, change).map_err(|error| Error::writing(&path, error))
    };
    if remove {
        let mut found = false;
        update(&mut |stored| found = stored.keys.remove(&name).is_some() | stored.secrets.remove(&name).is_some())?;
        return if found {
            print(format_args!("Removed {name}."))
        } else {
            Err(Error::Usage(format!("nothing is stored for {}", text::code(&name))))
        };
    }
    let is_provider = providers.contains(&&*name);
    let problem = match (is_provider, hosts.iter().find(|host| host.is_empty() || host.contains(['/', '*', ' ']))) {
        _ if name == "codex" => Some("acpkit uses Codex's own login; run `codex login`".into()),
        (true, _) if !hosts.is_empty() => Some("a provider's key goes only to that provider; leave out --host".into()),
        (false, _) if hosts.is_empty() => Some(format!(
            "{} is not a provider ({}); to store it as a secret, say where it may be sent with --host",
            text::code(&name),
            text::names(&providers)
        )),
        (_, host) => host.map(|host| format!("{} is not a host: write NAME or NAME:PORT", text::code(host))),
    };
    if let Some(problem) = problem {
        return Err(Error::Usage(problem));
    }

    let value = match stdin().is_terminal() {
        true => {
            rpassword::prompt_password(format!("Paste the value for {name} (it is not shown): ")).map_err(unreadable)?
        }
        false => read_line()?,
    };
    let value = value.trim().trim_start_matches('\u{feff}');
    if value.is_empty() {
        return Err(Error::Usage("no value was given, so nothing is stored".into()));
    }
    update(&mut |stored| match is_provider {
        true => drop(stored.keys.insert(name.clone(), value.into())),
        false => drop(stored.secrets.insert(name.clone(), BoundSecret { value: value.into(), hosts: hosts.clone() })),
    })?;
    print(format_args!("Stored in {}. Running agents use it from their next request.", path.display()))
}

fn read_line() -> Result<String> {
    let mut line = String::new();
    stdin().read_line(&mut line).map_err(unreadable)?;
    Ok(line.trim().into())
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Failed(format!("cannot read the input: {error}"))
}
