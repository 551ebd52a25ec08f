//! Changing one file on disk, at one stroke.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::Mutex;
use std::time::Duration;

use acpkit_core::{Failure, lock};
use cap_std::fs::{Dir, Metadata};
use cap_tempfile::TempFile;

use crate::files::splice::Spliced;
use crate::files::workspace::Spot;

/// Held from the last look at a file to its replacement, so that two sessions cannot both pass the check.
static LAST_LOOK: Mutex<()> = Mutex::new(());
const PIECE: usize = 64 << 10;
/// Milliseconds between attempts on a file that another program holds open.
const WAITS: [u64; 5] = [10, 50, 200, 500, 1000];

/// A file's content, or None if there is no such file.
pub(super) fn current(spot: &Spot, max_length: usize) -> Result<Option<Vec<u8>>, Failure> {
    let mut content = Vec::new();
    let read = spot.open_file().and_then(|mut file| match file.metadata()?.len() {
        length if length > max_length as u64 => {
            Err(io::Error::other(format!("it is over {} MiB, the most that the file tools change", max_length >> 20)))
        }
        _ => file.read_to_end(&mut content),
    });
    match read {
        Ok(_) => Ok(Some(content)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(spot.failure(&error)),
    }
}

pub(super) fn changed(spot: &Spot) -> Failure {
    Failure::failed(format!(
        "{} changed after the change to it was shown, so it was left alone; read it again",
        spot.quoted()
    ))
}

fn check(spot: &Spot, expected: Option<&[u8]>) -> Result<(), Failure> {
    let holds = |file, expected: &[u8]| {
        let (mut file, mut found) = (BufReader::with_capacity(PIECE, file), vec![0; PIECE]);
        let mut same = |piece: &[u8]| file.read_exact(&mut found[..piece.len()]).is_ok() && found.starts_with(piece);
        expected.chunks(PIECE).all(&mut same) && file.fill_buf().is_ok_and(<[u8]>::is_empty)
    };
    let is_unchanged = match spot.open_file() {
        Ok(file) => expected.is_some_and(|expected| holds(file, expected)),
        Err(error) => error.kind() == ErrorKind::NotFound && expected.is_none(),
    };
    if is_unchanged { Ok(()) } else { Err(changed(spot)) }
}

/// Checks the file and creates its folders, before an editor writes it.
pub(super) fn make_way(spot: &Spot, expected: Option<&[u8]>) -> Result<(), Failure> {
    check(spot, expected)?;
    spot.create_parent().map(drop).map_err(|error| spot.failure(&error))
}

/// Replaces or deletes a file, if it holds what is `expected`. The new file has the old one's permissions, or
/// `mode`. Other hard links to the old one keep the old content, since they may lie outside the workspace.
pub(super) fn replace(
    spot: &Spot,
    expected: Option<&[u8]>,
    content: Option<&Spliced>,
    mode: Option<u32>,
) -> Result<(), Failure> {
    let failed = |error| spot.failure(&error);
    let (folder, name) =
        spot.create_parent().map_err(|error| if expected.is_some() { changed(spot) } else { failed(error) })?;
    // One that fails takes its temporary file with it.
    let attempt = || -> Result<io::Result<()>, Failure> {
        let staged = content.map(|content| stage(&folder, name, content, mode)).transpose().map_err(failed)?;
        let _last_look = lock(&LAST_LOOK);
        check(spot, expected)?;
        Ok(staged.map_or_else(|| folder.remove_file(name), |staged| staged.replace(name)))
    };
    let mut waits = WAITS.into_iter();
    while let Err(error) = attempt()? {
        let Some(wait) = waits.next().filter(|_| is_held_open(&error)) else { return Err(failed(error)) };
        std::thread::sleep(Duration::from_millis(wait));
    }
    // The change is made. Not every system can sync a folder.
    let _ = folder.open(".").and_then(|folder| folder.sync_all());
    Ok(())
}

/// While a scanner, an indexer or an editor has a file open, Windows reports a denial of access, or a sharing or
/// lock violation.
fn is_held_open(error: &io::Error) -> bool {
    cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33))
}

fn stage<'a>(folder: &'a Dir, name: &OsStr, content: &Spliced, mode: Option<u32>) -> io::Result<TempFile<'a>> {
    let mut staged = TempFile::new(folder)?;
    match folder.symlink_metadata(name).ok().filter(Metadata::is_file) {
        Some(old) if old.permissions().readonly() => return Err(io::Error::other("the file is read-only")),
        Some(old) => {
            #[cfg(unix)]
            {
                use cap_std::fs::MetadataExt;
                // Only root may give a file away, and only root needs to.
                let _ = std::os::unix::fs::fchown(staged.as_file(), Some(old.uid()), Some(old.gid()));
            }
            staged.as_file().set_permissions(old.permissions())?;
        }
        #[cfg(unix)]
        None if let Some(mode) = mode => {
            staged.as_file().set_permissions(cap_std::fs::PermissionsExt::from_mode(mode & 0o777))?;
        }
        None => _ = mode,
    }
    content.pieces().into_iter().try_for_each(|piece| staged.write_all(piece))?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

pub(super) fn mode_of(spot: &Spot) -> Option<u32> {
    let (folder, name) = spot.open_parent().ok()?;
    unix_mode(&folder.symlink_metadata(name).ok()?)
}

#[cfg(unix)]
pub(super) fn unix_mode(metadata: &Metadata) -> Option<u32> {
    Some(cap_std::fs::MetadataExt::mode(metadata) & 0o777)
}

#[cfg(not(unix))]
pub(super) fn unix_mode(_: &Metadata) -> Option<u32> {
    None
}
