//! What the process is given, besides its arguments.

use std::io::Read;
use std::path::PathBuf;

use acpkit_host::Error;
use acpkit_host::core::text;

use crate::Result;

pub(crate) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .read_to_end(&mut bytes)
        .and_then(|_| text::decode(&bytes))
        .map_err(|error| Error::in_file("stdin".as_ref(), error))
}

pub(crate) fn working_directory() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::Failed(format!("there is no working directory: {error}")))
}
