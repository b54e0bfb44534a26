//! The few system calls that have no safe wrapper. All of the runtime's `unsafe` is here.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Moves the calling thread into new namespaces.
pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table is unsound, and that flag is removed.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Makes a mount read-only by its descriptor, so that it need not be attached anywhere.
pub fn make_read_only(mount: BorrowedFd) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (mount, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the kernel only reads the path and the structure, which outlive the call.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), libc::AT_EMPTY_PATH, &change, size) })
}

/// Sends any signal; rustix leaves out the real-time ones, which systemd images stop on.
pub fn send_signal(pidfd: BorrowedFd, signal: i32) -> io::Result<()> {
    let no_details = ptr::null::<libc::siginfo_t>();
    // SAFETY: the only pointer is null, which the call allows.
    check(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, no_details, 0) })
}

/// Lets a task wait for the descriptor to become readable.
pub fn readiness(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and stays the same descriptor, until it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Resolves when the process has ended, whether or not it is our child.
pub async fn process_end(pidfd: OwnedFd) -> io::Result<()> {
    readiness(pidfd)?.readable().await.map(drop)
}

/// Stops ignoring signals, since that survives `exec`: Rust ignores PIPE, and a shell that starts
/// us in the background ignores INT and QUIT.
pub fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs no code of ours. Signals that cannot be set are refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Has the kernel reap our children as they end.
pub(super) fn reap_children_unseen() {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Only for a process that will never use a descriptor again.
pub(super) fn close_all_descriptors() -> io::Result<()> {
    // SAFETY: the call takes no pointer, and the caller owns no descriptor that it could still use or close.
    check(unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) })
}

/// The child's ID, or None in the child. Only for a shim.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a shim has one thread, so the child inherits no lock that another holds.
    let child = unsafe { libc::fork() };
    check(child.into()).map(|()| Pid::from_raw(child))
}

/// Opens the program's side of a new terminal, by no path that a container could redirect.
pub fn open_terminal_peer(terminal: BorrowedFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::unlockpt(terminal.as_raw_fd()) }.into())?;
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: this request takes flags, not a pointer.
    let peer = unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGPTPEER, flags) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    check(peer.into()).map(|()| unsafe { OwnedFd::from_raw_fd(peer) })
}

/// Filters the calling thread's system calls. seccompiler's own function also sets no-new-privileges.
pub fn install_filter(filter: &[seccompiler::sock_filter]) -> io::Result<()> {
    let len = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: both crates' instructions have the kernel's layout, and it only reads them during the call.
    check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) })
}

/// An eBPF instruction, as a little-endian kernel reads it.
#[repr(C)]
pub struct BpfInstruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

impl BpfInstruction {
    pub fn new(code: u8, destination: u8, source: u8, offset: i16, value: i32) -> Self {
        Self { code, registers: source << 4 | destination, offset, value }
    }
}

/// Adds a program to those that must all agree before a process in a v2 group may use a device.
pub fn attach_device_filter(cgroup: BorrowedFd, filter: &[BpfInstruction]) -> io::Result<()> {
    const LOAD: libc::c_int = 5;
    const ATTACH: libc::c_int = 8;
    const DEVICE_PROGRAM: u32 = 15;
    const DEVICE_HOOK: i32 = 6;
    const BESIDE_OTHERS: i32 = 2;
    #[repr(C)]
    struct Load {
        kind: u32,
        length: u32,
        instructions: u64,
        licence: u64,
    }
    let load = Load {
        kind: DEVICE_PROGRAM,
        length: filter.len().try_into().map_err(io::Error::other)?,
        instructions: filter.as_ptr().expose_provenance() as u64,
        licence: c"".as_ptr().expose_provenance() as u64,
    };
    // SAFETY: the kernel only reads the request and what it points to, which outlive the call.
    let loaded = unsafe { libc::syscall(libc::SYS_bpf, LOAD, &load, size_of_val(&load)) };
    check(loaded)?;
    let loaded = loaded.try_into().map_err(io::Error::other)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    let program = unsafe { OwnedFd::from_raw_fd(loaded) };
    let attach = [cgroup.as_raw_fd(), program.as_raw_fd(), DEVICE_HOOK, BESIDE_OTHERS];
    // SAFETY: the kernel only reads the request, which outlives the call.
    check(unsafe { libc::syscall(libc::SYS_bpf, ATTACH, &attach, size_of_val(&attach)) })
}

fn check(returned: libc::c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
