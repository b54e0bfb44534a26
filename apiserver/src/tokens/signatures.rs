//! The tokens whose signatures were found good. A controller sends the same one with each write, and checking it is
//! a large part of what a write costs. Keys never change while the server runs, so neither does the answer.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

const CAPACITY: usize = 1024;

/// What each token says, by its hash, so that the time a lookup takes tells nothing about any token.
pub struct Signatures<T>(Mutex<HashMap<Vec<u8>, Arc<T>>>);

impl<T> Signatures<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// What `open` makes of the token, or made of it before.
    pub fn check(&self, token: &str, open: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
        let hash = digest(&SHA256, token.as_bytes());
        if let Some(known) = self.0.lock().get(hash.as_ref()) {
            return Some(known.clone());
        }
        let (opened, mut known) = (Arc::new(open()?), self.0.lock());
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(hash.as_ref().to_vec(), opened.clone());
        Some(opened)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_good_tokens_are_remembered_and_only_so_many() {
        let signatures = Signatures::new();
        assert_eq!(signatures.check("a", || None), None);
        assert_eq!(signatures.check("a", || Some(1)).as_deref(), Some(&1));
        assert_eq!(signatures.check("a", || None).as_deref(), Some(&1));
        assert_eq!(signatures.check("b", || None), None);
        (0..CAPACITY).for_each(|number| drop(signatures.check(&number.to_string(), || Some(2))));
        assert!(signatures.0.lock().len() <= CAPACITY);
    }
}
