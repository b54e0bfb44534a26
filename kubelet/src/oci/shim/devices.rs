//! Keeps a container from the node's devices on cgroup v2, where libcontainer skips the rules.
//!
//! There the kernel asks a BPF program. Ours gives the answers that libcontainer's rules give on v1.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::oci::sys::{self, BpfInstruction};

/// The character devices that may be opened, by major and minor number.
const HARMLESS: [(i32, Option<i32>); 10] = [
    (1, Some(3)),    // null
    (1, Some(5)),    // zero
    (1, Some(7)),    // full
    (1, Some(8)),    // random
    (1, Some(9)),    // urandom
    (5, Some(0)),    // tty
    (5, Some(1)),    // console
    (5, Some(2)),    // ptmx
    (10, Some(200)), // net/tun
    (136, None),     // pts/*
];

const LOAD_WORD: u8 = 0x61;
const SET: u8 = 0xb7;
const SKIP_IF_ANY_BIT: u8 = 0x45;
const SKIP_IF_NOT: u8 = 0x55;
const EXIT: u8 = 0x95;

// Registers. The question is three words: the access with the kind of device, and the two numbers.
const ANSWER: u8 = 0;
const QUESTION: u8 = 1;
const ACCESS: u8 = 2;
const MAJOR: u8 = 3;
const MINOR: u8 = 4;

const READ_OR_WRITE: i32 = 0b110 << 16;
const CHARACTER_DEVICE: i32 = 0b10;

/// The filter lasts as long as the group.
pub fn restrict(cgroup: &Path) -> Result<()> {
    // Before Linux 5.11, all of root's programs together count against this limit. Later it need not be raised.
    let limit = getrlimit(Resource::Memlock);
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
    let attached = File::open(cgroup).and_then(|cgroup| sys::attach_device_filter(cgroup.as_fd(), &filter()));
    setrlimit(Resource::Memlock, limit)?;
    attached.context("cannot restrict the container's devices")
}

fn filter() -> Vec<BpfInstruction> {
    let load = |register, offset| BpfInstruction::new(LOAD_WORD, register, QUESTION, offset, 0);
    let skip = |count, test, register, value| BpfInstruction::new(test, register, 0, count, value);
    let answer =
        |yes: bool| [BpfInstruction::new(SET, ANSWER, 0, 0, yes.into()), BpfInstruction::new(EXIT, 0, 0, 0, 0)];

    let mut program = vec![load(ACCESS, 0), load(MAJOR, 4), load(MINOR, 8)];
    // Any device file may be made, since that alone opens nothing.
    program.push(skip(2, SKIP_IF_ANY_BIT, ACCESS, READ_OR_WRITE));
    program.extend(answer(true));
    program.push(skip(2, SKIP_IF_ANY_BIT, ACCESS, CHARACTER_DEVICE));
    program.extend(answer(false));
    for (major, minor) in HARMLESS {
        program.push(skip(2 + i16::from(minor.is_some()), SKIP_IF_NOT, MAJOR, major));
        program.extend(minor.map(|minor| skip(2, SKIP_IF_NOT, MINOR, minor)));
        program.extend(answer(true));
    }
    program.extend(answer(false));
    program
}
