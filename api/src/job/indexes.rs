//! Sets of completion indexes, written as in `1,3-5,7`. A set costs by its runs, not by its size.

use std::fmt;
use std::ops::Range;

/// Ascending runs of non-negative numbers, with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Indexes(Vec<Range<i32>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidIndexes {
    #[error(
        "the fragment {0:?} violates the requirement that an index interval can have at most two parts separated by '-'"
    )]
    TooManyParts(String),
    #[error("cannot convert string to integer for index: {0:?}")]
    NotANumber(String),
    #[error("too large index: {0:?}")]
    TooLarge(String),
    #[error("non-increasing order, previous: {0}, current: {1}")]
    OutOfOrder(i32, i32),
}

impl Indexes {
    /// Every number in `text` must be greater than the one before, and less than `limit`.
    pub fn parse(text: &str, limit: i32) -> Result<Self, InvalidIndexes> {
        let mut previous = -1;
        let mut next = |word: &str| {
            let number: i64 = word.parse().map_err(|_| InvalidIndexes::NotANumber(word.to_owned()))?;
            match i32::try_from(number).ok().filter(|index| *index < limit) {
                None => Err(InvalidIndexes::TooLarge(word.to_owned())),
                Some(index) if index <= previous => Err(InvalidIndexes::OutOfOrder(previous, index)),
                Some(index) => {
                    previous = index;
                    Ok(index)
                }
            }
        };
        let runs = text.split(',').filter(|_| !text.is_empty()).map(|run| match run.split_once('-') {
            None => next(run).map(|index| index..index + 1),
            Some((_, rest)) if rest.contains('-') => Err(InvalidIndexes::TooManyParts(run.to_owned())),
            Some((first, last)) => Ok(next(first)?..next(last)? + 1),
        });
        runs.collect()
    }

    /// What a validated field holds below `limit`, which may have been lowered since it was written.
    pub fn stored(text: Option<&str>, limit: i32) -> Self {
        let all = Self::parse(text.unwrap_or_default(), i32::MAX).unwrap_or_default();
        all.0.into_iter().map(|run| run.start..run.end.min(limit)).collect()
    }

    pub fn count(&self) -> i32 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub fn first(&self) -> Option<i32> {
        self.0.first().map(|run| run.start)
    }

    pub fn contains(&self, index: i32) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= index)).is_some_and(|run| run.contains(&index))
    }

    pub fn with(&self, more: impl IntoIterator<Item = i32>) -> Self {
        let more = more.into_iter().map(|index| index..index.saturating_add(1));
        self.0.iter().cloned().chain(more).collect()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.gaps(i32::MAX).chain(other.gaps(i32::MAX)).collect::<Self>().gaps(i32::MAX).collect()
    }

    /// The indexes below `limit` that are not in the set, lowest first.
    pub fn missing(&self, limit: i32) -> impl Iterator<Item = i32> {
        self.gaps(limit).flatten()
    }

    fn gaps(&self, limit: i32) -> impl Iterator<Item = Range<i32>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|run| run.end));
        let ends = self.0.iter().map(move |run| run.start.min(limit)).chain([limit]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}

impl FromIterator<Range<i32>> for Indexes {
    fn from_iter<I: IntoIterator<Item = Range<i32>>>(runs: I) -> Self {
        let mut runs: Vec<_> =
            runs.into_iter().map(|run| run.start.max(0)..run.end).filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });
        Self(runs)
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, run) in self.0.iter().enumerate() {
            let (comma, first, last) = (if position == 0 { "" } else { "," }, run.start, run.end - 1);
            match last - first {
                0 => write!(f, "{comma}{first}")?,
                1 => write!(f, "{comma}{first},{last}")?,
                _ => write!(f, "{comma}{first}-{last}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::InvalidIndexes::*;
    use super::*;

    #[test]
    fn only_three_in_a_row_are_written_as_a_range() {
        assert_eq!(Indexes::parse("0-1,3,4,5,7", 8).unwrap().to_string(), "0,1,3-5,7");
        assert_eq!(Indexes::stored(Some("0,2-2000000000"), 5).to_string(), "0,2-4");
    }

    #[test]
    fn mistakes_are_named() {
        for (text, error) in [
            ("1-2-3", TooManyParts("1-2-3".into())),
            ("1,", NotANumber("".into())),
            ("-1", NotANumber("".into())),
            ("2-8", TooLarge("8".into())),
            ("99999999999", TooLarge("99999999999".into())),
            ("3-3", OutOfOrder(3, 3)),
            ("1-4,2", OutOfOrder(4, 2)),
        ] {
            assert_eq!(Indexes::parse(text, 8), Err(error));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_behaves_as_a_set(a in btree_set(0..20, 0..20), b in btree_set(0..20, 0..20), limit in 0..22) {
            let none = Indexes::default();
            let (left, right) = (none.with(a.clone()), none.with(b.clone()));
            prop_assert_eq!(&Indexes::parse(&left.to_string(), 20).unwrap(), &left);
            prop_assert_eq!((left.count() as usize, left.contains(limit)), (a.len(), a.contains(&limit)));
            prop_assert_eq!(left.union(&right), none.with(&a | &b));
            prop_assert_eq!(left.intersection(&right), none.with(&a & &b));
            prop_assert!(left.missing(limit).eq((0..limit).filter(|index| !a.contains(index))));
        }
    }
}
