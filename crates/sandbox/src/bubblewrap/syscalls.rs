//! Confines a process where namespaces do not: with resource limits and a system call filter.

use std::collections::BTreeMap;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const REFUSED: [libc::c_long; 13] = [
    // The key rings of Teamhand's user are inherited.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // These hold memory that is counted for no process and no disk.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgget,
    libc::SYS_semget,
    libc::SYS_shmget,
    // These open much of the kernel, and scripts do without them.
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];
/// On x86-64, this bit gives every call a second number.
const X32: i64 = 0x4000_0000;

/// Lowers resource limits for good, for this process and all that it starts.
pub fn lower_limits(limits: impl IntoIterator<Item = (Resource, u64)>) -> std::io::Result<()> {
    for (resource, max) in limits {
        let max = Some(max.min(getrlimit(resource).maximum.unwrap_or(max)));
        setrlimit(resource, Rlimit { current: max, maximum: max })?;
    }
    Ok(())
}

/// Installs the system call filter, for this process and all that it starts.
pub fn restrict() -> anyhow::Result<()> {
    let first_is_none_of = |values: &[libc::c_int]| {
        let differs = |value: &libc::c_int| {
            let value = value.unsigned_abs().into();
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, value)
        };
        SeccompRule::new(values.iter().map(differs).collect::<Result<_, _>>()?)
    };
    let mut rules: BTreeMap<i64, _> = REFUSED.into_iter().map(|call| (call, Vec::new())).collect();
    // Allows only these families, since vsock, for one, escapes a network namespace to a VM host.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    rules.insert(libc::SYS_socket, vec![first_is_none_of(&families)?]);
    // Allows `prlimit` only on the caller itself, so the supervisor's limits cannot be lowered.
    rules.insert(libc::SYS_prlimit64, vec![first_is_none_of(&[0])?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_iter().map(|(call, rule)| (call | X32, rule)));
    }
    // Libraries take this answer for an old kernel, and find another way.
    let refusal = SeccompAction::Errno(libc::ENOSYS.unsigned_abs());
    let machine = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
