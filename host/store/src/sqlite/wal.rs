//! SQLite's write-ahead log, as a file. We sync it ourselves, so that one sync can serve many commits.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// At about this length SQLite folds the log into the database, and writes it again from the start.
const FULL_LENGTH: u64 = 4 << 20;

pub(super) struct Wal {
    file: File,
    /// Until the first sync, which must keep the file's name too.
    folder: Option<PathBuf>,
    /// The length to which we last extended it.
    extended_to: u64,
    /// That of a sync which nobody awaited. The system reports a failed write only once.
    unreported: Option<io::Error>,
}

impl Wal {
    /// SQLite takes no lock on this file, so a second descriptor cannot undo one.
    pub(super) fn beside(database: &Path) -> io::Result<Self> {
        let mut name = database.as_os_str().to_owned();
        name.push("-wal");
        let folder = std::path::absolute(database)?.parent().map(Into::into);
        Ok(Self { file: File::options().write(true).open(name)?, folder, extended_to: 0, unreported: None })
    }

    pub(super) fn length(&self) -> io::Result<u64> {
        (&self.file).seek(SeekFrom::End(0))
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.unreported.take().map_or_else(|| self.file.sync_data(), Err)?;
        if let Some(folder) = self.folder.take() {
            // Like SQLite, we do without where the system cannot sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    /// Leaves the next sync less to do, and any failure to report.
    pub(super) fn sync_ahead(&mut self) {
        self.unreported = self.sync().err();
    }

    /// Sends what has changed to the disk without waiting, where the system can. A failure is left for the sync to find.
    fn start_writing_out(&self) {
        #[cfg(target_os = "linux")]
        {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.file);
            #[expect(unsafe_code)]
            // SAFETY: it takes no pointer, and the descriptor is open.
            let _ = unsafe { libc::sync_file_range(descriptor, 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        }
    }

    /// Whether commits are making the file longer, and will go on to.
    pub(super) fn is_growing(&self) -> io::Result<bool> {
        Ok((self.extended_to + 1..FULL_LENGTH).contains(&self.length()?))
    }

    /// Doubles the file with zeros, which SQLite takes for the end of the log. A sync of commits that overwrite those
    /// need not wait for the file system's own records. The caller must hold the database's write lock.
    pub(super) fn extend(&mut self) -> io::Result<()> {
        let length = self.length()?;
        let more = length.min(FULL_LENGTH.saturating_sub(length));
        self.extended_to = length + more;
        io::copy(&mut io::repeat(0).take(more), &mut self.file)?;
        self.start_writing_out();
        Ok(())
    }
}
