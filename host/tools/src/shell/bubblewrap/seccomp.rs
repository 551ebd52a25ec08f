//! The system calls that a confined command may not make.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

/// A network namespace does not cover sockets in the file system, so the filter allows only those that it does.
pub(super) fn filter() -> Result<Vec<u8>, seccompiler::BackendError> {
    let argument = |index, op, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
    let other_family = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, Ne, family));
    // One of a pair of datagram sockets can still send to any address. `SOCK_RAW` makes the same kind.
    let datagram = |kind| SeccompRule::new(vec![argument(0, Eq, libc::AF_UNIX)?, argument(1, MaskedEq(0xf), kind)?]);
    let mut denied = BTreeMap::from([
        (libc::SYS_socket, vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?]),
        (libc::SYS_socketpair, vec![datagram(libc::SOCK_DGRAM)?, datagram(libc::SOCK_RAW)?]),
    ]);
    denied.extend(
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]
            .map(|call| (call, Vec::new())),
    );
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    let program = BpfProgram::try_from(filter)?;
    Ok(program
        .iter()
        .flat_map(|op| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat())
        .collect())
}
