//! What the program asks of the system, and a library should not.

use std::sync::Arc;
use std::time::Duration;

use acpkit_host::Host;

const LULL: Duration = Duration::from_millis(700);

/// A turn holds a few descriptors, and the usual soft limit is 1,024.
pub(crate) fn allow_many_files() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource, getrlimit, setrlimit};
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            // macOS refuses more than 10,240, whatever its hard limit says.
            let most = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(most).max(soft), hard);
        }
    }
}

/// glibc grows a thread's heap a page at a time, with a system call that stops the other threads' page faults.
pub(crate) fn grow_heaps_in_strides() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use nix::libc::{M_MMAP_THRESHOLD, M_TOP_PAD, M_TRIM_THRESHOLD, mallopt};
        // Once the stride is set, glibc no longer raises the thresholds by itself, and would unmap each long history.
        for (setting, mib) in [(M_TOP_PAD, 4), (M_MMAP_THRESHOLD, 32), (M_TRIM_THRESHOLD, 32)] {
            #[expect(unsafe_code)]
            // SAFETY: it sets a number under the allocator's own lock.
            let _ = unsafe { mallopt(setting, mib << 20) };
        }
    }
}

/// glibc keeps what was freed, such as all that compiling a component took.
pub(crate) fn give_back_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    let _ = unsafe { nix::libc::malloc_trim(0) };
}

/// An editor keeps its agents for days.
pub(crate) async fn give_back_memory_in_lulls(host: Arc<Host>) {
    tokio::time::sleep(LULL).await;
    loop {
        give_back_memory();
        host.lull(LULL).await;
    }
}
