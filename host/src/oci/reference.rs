//! `oci://registry/repository[:tag][@digest]`.

use acpkit_core::text;
pub(crate) use oci_client::Reference;

use crate::Error;

pub(crate) const SCHEME: &str = "oci://";

/// The registry must be named: a typo must not fetch a stranger's agent from Docker's hub.
pub(crate) fn parse(given: &str) -> Result<Reference, Error> {
    let bare = given.strip_prefix(SCHEME).unwrap_or(given);
    let has_registry =
        bare.split_once('/').is_some_and(|(first, _)| first == "localhost" || first.contains(['.', ':']));
    let parsed = if has_registry {
        bare.parse().map_err(|error| format!("{error}"))
    } else {
        Err("it names no registry".into())
    };
    parsed.map_err(|why| {
        Error::Usage(format!(
            "{} is not a reference: {why}; write REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST",
            text::code(given)
        ))
    })
}

/// Who a component is, in all its versions.
pub(crate) fn repository(reference: &Reference) -> String {
    format!("{SCHEME}{}/{}", reference.registry(), reference.repository())
}

/// A target less its `:agent`, and that agent, which can only follow a tag or a digest.
pub(crate) fn split_agent(target: &str) -> (&str, Option<&str>) {
    let last = target.rsplit(['/', '@']).next().unwrap_or_default();
    match target.rsplit_once(':') {
        Some((reference, agent)) if last.matches(':').count() > 1 => (reference, Some(agent)),
        _ => (target, None),
    }
}
