//! The `RuntimeDefault` seccomp profile. It refuses the system calls that reach parts of the kernel
//! which no namespace confines, unless the container was given the capability that they are for.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use libc::c_long;
use rustix::thread::{CapabilitySet as Capability, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::oci::sys;

/// `removexattrat`, of Linux 6.13. Later calls have not been judged, and x32's numbers are all above it.
const LAST_KNOWN_CALL: u32 = 466;
const NEVER: Capability = Capability::empty();

/// Each group of calls, after the capabilities of which any one allows it.
#[rustfmt::skip]
const GUARDED: &[(Capability, &[c_long])] = &[
    (NEVER, &[libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key]),
    (NEVER, &[libc::SYS_io_uring_enter, libc::SYS_io_uring_register, libc::SYS_io_uring_setup, libc::SYS_userfaultfd]),
    (NEVER, &[libc::SYS_kexec_file_load, libc::SYS_kexec_load, libc::SYS_swapoff, libc::SYS_swapon]),
    (NEVER, &[libc::SYS_migrate_pages, libc::SYS_move_pages, libc::SYS_nfsservctl, libc::SYS_pivot_root]),
    #[cfg(target_arch = "x86_64")]
    (NEVER, &[libc::SYS__sysctl, libc::SYS_sysfs, libc::SYS_uselib, libc::SYS_ustat]),
    #[cfg(target_arch = "x86_64")]
    (Capability::SYS_RAWIO, &[libc::SYS_ioperm, libc::SYS_iopl]),
    (Capability::SYS_ADMIN, &[libc::SYS_mount, libc::SYS_mount_setattr, libc::SYS_move_mount, libc::SYS_umount2]),
    (Capability::SYS_ADMIN, &[libc::SYS_fsconfig, libc::SYS_fsmount, libc::SYS_fsopen, libc::SYS_fspick]),
    (Capability::SYS_ADMIN, &[libc::SYS_open_tree, libc::SYS_quotactl, libc::SYS_quotactl_fd, libc::SYS_fanotify_init]),
    (Capability::SYS_ADMIN, &[libc::SYS_setdomainname, libc::SYS_sethostname, libc::SYS_setns, libc::SYS_unshare]),
    (Capability::SYS_ADMIN.union(Capability::BPF), &[libc::SYS_bpf]),
    (Capability::SYS_ADMIN.union(Capability::PERFMON), &[libc::SYS_perf_event_open]),
    (Capability::SYS_ADMIN.union(Capability::SYSLOG), &[libc::SYS_syslog]),
    (Capability::DAC_READ_SEARCH, &[libc::SYS_open_by_handle_at]),
    (Capability::SYS_BOOT, &[libc::SYS_reboot]),
    (Capability::SYS_CHROOT, &[libc::SYS_chroot]),
    (Capability::SYS_MODULE, &[libc::SYS_delete_module, libc::SYS_finit_module, libc::SYS_init_module]),
    (Capability::SYS_NICE, &[libc::SYS_get_mempolicy, libc::SYS_mbind, libc::SYS_set_mempolicy]),
    (Capability::SYS_PACCT, &[libc::SYS_acct]),
    (Capability::SYS_PTRACE, &[libc::SYS_kcmp, libc::SYS_pidfd_getfd, libc::SYS_process_madvise]),
    (Capability::SYS_TIME, &[libc::SYS_clock_settime, libc::SYS_settimeofday]),
    (Capability::SYS_TTY_CONFIG, &[libc::SYS_vhangup]),
];

const NEW_NAMESPACES: [i32; 7] = [
    libc::CLONE_NEWCGROUP,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWUTS,
];
/// Linux and 32-bit Linux, each also with a 2.6 version number, and the value that only asks.
const PERSONALITIES: [u64; 5] = [0, 0x8, 0x2_0000, 0x2_0008, 0xffff_ffff];

/// Leaves the caller with the `granted` capabilities alone, and with the profile if `filtered`.
///
/// To filter, `SYS_ADMIN` must still be permitted. The kernel's other way is no-new-privileges,
/// which would break set-user-ID programs in a pod that did not ask for it.
pub fn settle(granted: Capability, filtered: bool) -> Result<()> {
    let hold = |held| {
        let sets = CapabilitySets { effective: held, permitted: held, inheritable: Capability::empty() };
        rustix::thread::set_capabilities(None, sets).context("cannot set capabilities")
    };
    if filtered {
        hold(granted | Capability::SYS_ADMIN)?;
        sys::install_filter(&compile(granted)?).context("cannot apply the seccomp profile")?;
    }
    hold(granted)
}

fn compile(granted: Capability) -> Result<BpfProgram> {
    let refused = GUARDED.iter().filter(|(allowing, _)| !granted.intersects(*allowing)).flat_map(|(_, calls)| *calls);
    let mut rules: BTreeMap<_, _> = refused.map(|call| (*call, Vec::new())).collect();
    let first_argument = |test, value| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value);
    // Virtual machine sockets belong to no network namespace.
    let is_vsock = first_argument(SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    let is_unusual = PERSONALITIES.iter().map(|usual| first_argument(SeccompCmpOp::Ne, *usual));
    rules.insert(libc::SYS_personality, vec![SeccompRule::new(is_unusual.collect::<Result<_, _>>()?)?]);

    let mut program = Vec::from(absent_if(libc::BPF_JGT, LAST_KNOWN_CALL));
    if !granted.contains(Capability::SYS_ADMIN) {
        let has = |flag: u64| SeccompRule::new(vec![first_argument(SeccompCmpOp::MaskedEq(flag), flag)?]);
        rules.insert(libc::SYS_clone, NEW_NAMESPACES.iter().map(|flag| has(*flag as u64)).collect::<Result<_, _>>()?);
        // A filter cannot read its flags. C libraries fall back on `clone`.
        program.extend(absent_if(libc::BPF_JEQ, libc::SYS_clone3 as u32));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    program.extend(BpfProgram::try_from(filter)?);
    Ok(program)
}

/// Answers as a kernel without the call would. seccompiler has neither ranges nor a second error.
fn absent_if(comparison: u32, call: u32) -> [sock_filter; 3] {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, std::mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(libc::BPF_JMP | comparison | libc::BPF_K, call, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
    ]
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;
    use rustix::thread::UnshareFlags;

    use super::*;

    #[test]
    fn a_call_is_refused_unless_its_capability_is_granted() {
        for (granted, expected) in [(Capability::SYS_CHROOT, Some(Errno::PERM)), (Capability::SYS_ADMIN, None)] {
            let filtered = std::thread::spawn(move || {
                rustix::thread::set_no_new_privs(true).unwrap();
                sys::install_filter(&compile(granted).unwrap()).unwrap();
                // Threads are made with `clone3` or `clone`, and must still be possible.
                std::thread::spawn(|| sys::unshare(UnshareFlags::empty())).join().unwrap()
            });
            assert_eq!(filtered.join().unwrap().err().and_then(|error| Errno::from_io_error(&error)), expected);
        }
    }
}
