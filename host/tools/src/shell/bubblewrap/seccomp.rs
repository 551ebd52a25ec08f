//! The system calls that a confined command may not make.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

/// The x32 interface has the same calls, with this added to their numbers.
const X32: libc::c_long = 0x4000_0000;

/// A network namespace does not cover sockets in the file system, so the filter allows only those that it does.
/// In a user namespace of its own, a command could shed our mounts, and then rename what they cover.
pub(super) fn filter() -> Result<Vec<u8>, seccompiler::BackendError> {
    let argument = |index, op, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
    let other_family = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, Ne, family));
    // One of a pair of datagram sockets can still send to any address. `SOCK_RAW` makes the same kind.
    let datagram = |kind| SeccompRule::new(vec![argument(0, Eq, libc::AF_UNIX)?, argument(1, MaskedEq(0xf), kind)?]);
    let new_user = SeccompRule::new(vec![argument(0, MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?])?;
    let mut denied = BTreeMap::from([
        (libc::SYS_unshare, vec![new_user.clone()]),
        (libc::SYS_clone, vec![new_user]),
        (libc::SYS_socket, vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?]),
        (libc::SYS_socketpair, vec![datagram(libc::SOCK_DGRAM)?, datagram(libc::SOCK_RAW)?]),
    ]);
    denied.extend(
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]
            .map(|call| (call, Vec::new())),
    );
    if cfg!(target_arch = "x86_64") {
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    let program = BpfProgram::try_from(filter)?;
    let bytes = |op: &sock_filter| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat();
    Ok(without_clone3().iter().chain(&program).flat_map(bytes).collect())
}

/// A filter cannot see this call's flags. Told that it does not exist, programs use `clone`.
fn without_clone3() -> [sock_filter; 4] {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let op = |code: u32, k, skip_if_false| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    [
        op(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        op(BPF_ALU | BPF_AND, !X32 as u32, 0),
        op(BPF_JMP | BPF_JEQ, libc::SYS_clone3 as u32, 1),
        op(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ]
}
