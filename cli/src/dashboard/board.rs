//! Everything that the page draws, as cards by id, and what each page has yet to hear of.
//!
//! The map is persistent: a reader keeps the version that it last sent, and comparing two versions skips what they
//! share. A slow page therefore holds up nobody, and gets only the latest of each card.

use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// The least time between two batches.
pub const BATCH: Duration = Duration::from_millis(100);

type Cards = OrdMap<String, Arc<Value>>;

#[derive(Clone, Default)]
pub struct Board(watch::Sender<Cards>);

impl Board {
    /// Wakes nobody if the card is as it was, as after most heartbeats.
    pub fn put(&self, id: &str, card: impl Serialize) {
        let card = json!(card);
        self.0.send_if_modified(|cards| {
            let differs = cards.get(id).is_none_or(|old| **old != card);
            if differs {
                cards.insert(id.to_owned(), Arc::new(card));
            }
            differs
        });
    }

    pub fn remove(&self, id: &str) {
        self.0.send_if_modified(|cards| cards.remove(id).is_some());
    }

    pub fn changes(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.0.subscribe()
    }

    pub fn reader(&self) -> Reader {
        let mut latest = self.0.subscribe();
        latest.mark_changed();
        Reader { latest, sent: Cards::new(), not_before: Instant::now() }
    }
}

pub struct Reader {
    latest: watch::Receiver<Cards>,
    sent: Cards,
    not_before: Instant,
}

/// A card that has gone is null.
pub type Delta = Vec<(String, Option<Arc<Value>>)>;

impl Reader {
    /// The first has every card.
    pub async fn next(&mut self) -> Delta {
        sleep_until(self.not_before).await;
        if self.latest.changed().await.is_err() {
            return std::future::pending().await;
        }
        let latest = self.latest.borrow_and_update().clone();
        let entry = |difference: DiffItem<'_, '_, String, Arc<Value>>| match difference {
            DiffItem::Add(id, card) | DiffItem::Update { new: (id, card), .. } => (id.clone(), Some(card.clone())),
            DiffItem::Remove(id, _) => (id.clone(), None),
        };
        let delta = self.sent.diff(&latest).map(entry).collect();
        (self.sent, self.not_before) = (latest, Instant::now() + BATCH);
        delta
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_has_the_latest_of_only_what_changed() {
        let board = Board::default();
        ["a", "b", "c"].into_iter().for_each(|id| board.put(id, 0));
        let mut reader = board.reader();
        assert_eq!(reader.next().await.len(), 3);
        board.put("c", 0);
        assert!(tokio::time::timeout(10 * BATCH, reader.next()).await.is_err());
        (1..=5).for_each(|version| board.put("a", version));
        board.put("brief", 0);
        ["brief", "b"].into_iter().for_each(|id| board.remove(id));
        assert_eq!(json!(reader.next().await), json!([["a", 5], ["b", null]]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_page_that_applies_each_batch_has_the_whole_board() {
        let (mut dice, board) = (StdRng::seed_from_u64(1), Board::default());
        let (mut reader, mut truth, mut page) = (board.reader(), BTreeMap::new(), BTreeMap::new());
        for round in 0..100 {
            for _ in 0..dice.random_range(0..200) {
                let id = dice.random_range(0..2000).to_string();
                if dice.random_bool(if round % 40 < 25 { 0.1 } else { 0.9 }) {
                    board.remove(&id);
                    truth.remove(&id);
                } else {
                    board.put(&id, round);
                    truth.insert(id, Arc::new(json!(round)));
                }
            }
            board.put("round", round);
            truth.insert("round".to_owned(), Arc::new(json!(round)));
            for (id, card) in reader.next().await {
                match card {
                    Some(card) => page.insert(id, card),
                    None => page.remove(&id),
                };
            }
            assert_eq!(page, truth, "round {round}");
        }
    }
}
