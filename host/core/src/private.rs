//! acpkit's own files, which only their owner may read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write as _};
use std::path::{Component, Path};

/// Creates a folder and those above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file for reading and writing, creating it and its folder if need be.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_folder(folder_of(path))?;
            options.open(path)
        }
        opened => opened,
    }
}

/// As [`open`], and waits until no one else has the file locked. The lock lasts until it is closed.
pub fn open_locked(path: &Path) -> io::Result<File> {
    let file = open(path)?;
    file.lock()?;
    Ok(file)
}

/// Replaces a file at one stroke: a reader sees the old content or the new, even after a crash.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    create_folder(folder_of(path))?;
    put_in_place(tempfile::NamedTempFile::new_in(folder_of(path))?, path, content)
}

/// As [`replace`], for a file that is not private: it gets the usual permissions, and its folder must exist.
pub fn replace_shared(path: &Path, content: &[u8]) -> io::Result<()> {
    put_in_place(tempfile::Builder::new().make_in(folder_of(path), |staged| File::create_new(staged))?, path, content)
}

fn put_in_place(mut file: tempfile::NamedTempFile, path: &Path, content: &[u8]) -> io::Result<()> {
    // Through the plain file, whose errors do not name the temporary path.
    file.as_file_mut().write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// Makes a folder unless it exists. `fill` writes into a staging folder, so it appears whole or not at all.
pub fn create_once(folder: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    create_folder(folder_of(folder))?;
    let staging = tempfile::tempdir_in(folder_of(folder))?;
    fill(staging.path())?;
    // Another process may have got there first.
    std::fs::rename(&staging, folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })
}

/// Makes a folder of these files, by their relative paths, unless it exists.
pub fn unpack<'a>(folder: &Path, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> io::Result<()> {
    create_once(folder, |staging| {
        files.into_iter().try_for_each(|(name, content)| {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(io::Error::other(format!("{name:?} is not a relative path")));
            }
            let path = staging.join(name);
            create_folder(folder_of(&path))?;
            std::fs::write(path, content)
        })
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
