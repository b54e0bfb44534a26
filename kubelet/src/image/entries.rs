//! Walks a tar stream with a bound on each entry's headers, which the tar crate holds in memory whole.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Archive, Entry};

const MAX_HEADER_BYTES: usize = 1 << 20;

/// A reader that fails once its allowance, if it has one, is spent.
pub(super) struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<Option<usize>>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        if let Some(allowance) = self.allowance.get() {
            let too_long = || io::Error::other(format!("an entry's headers exceed {MAX_HEADER_BYTES} bytes"));
            self.allowance.set(Some(allowance.checked_sub(length).ok_or_else(too_long)?));
        }
        Ok(length)
    }
}

pub(super) fn for_each_entry<R: Read>(
    reader: R,
    mut visit: impl FnMut(&mut Entry<Rationed<R>>) -> io::Result<()>,
) -> io::Result<()> {
    let allowance = Cell::new(Some(MAX_HEADER_BYTES));
    for entry in Archive::new(Rationed { reader, allowance: &allowance }).entries()? {
        let mut entry = entry?;
        allowance.set(None);
        visit(&mut entry)?;
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(Some(MAX_HEADER_BYTES));
    }
    Ok(())
}
