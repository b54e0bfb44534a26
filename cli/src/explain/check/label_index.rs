//! Finds what a selector matches without trying everything in its namespace.

use std::collections::{BTreeMap, HashMap};

use coracle_api::selector::{Operator, Requirement, Selector};

type Labels = BTreeMap<String, String>;

/// The labels of things that are known by their positions in some list.
#[derive(Default)]
pub struct LabelIndex(HashMap<String, Namespace>);

#[derive(Default)]
struct Namespace {
    members: Vec<(usize, Labels)>,
    /// By key and value, positions in `members`.
    holders: HashMap<String, BTreeMap<String, Vec<usize>>>,
}

impl LabelIndex {
    pub fn insert(&mut self, position: usize, namespace: &str, labels: &Labels) {
        let namespace = self.0.entry(namespace.to_owned()).or_default();
        for (key, value) in labels {
            let values = namespace.holders.entry(key.clone()).or_default();
            values.entry(value.clone()).or_default().push(namespace.members.len());
        }
        namespace.members.push((position, labels.clone()));
    }

    /// Lazy, so that to ask for the first match costs little when there are many.
    pub fn matching<'a>(&'a self, namespace: &str, selector: &'a Selector) -> impl Iterator<Item = usize> + use<'a> {
        let candidates = self.0.get(namespace).into_iter().flat_map(|namespace| namespace.candidates(selector));
        candidates.filter(|(_, labels)| selector.matches(labels)).map(|(position, _)| *position)
    }
}

impl Namespace {
    /// Those that meet the requirement which the fewest do.
    fn candidates<'a>(&'a self, selector: &Selector) -> Box<dyn Iterator<Item = &'a (usize, Labels)> + 'a> {
        let narrowed = selector.requirements().iter().filter_map(|requirement| self.holders_of(requirement));
        match narrowed.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(lists) => Box::new(lists.into_iter().flatten().map(|member| &self.members[*member])),
            None => Box::new(self.members.iter()),
        }
    }

    /// None if the requirement names no value to look up.
    fn holders_of(&self, Requirement { key, operator }: &Requirement) -> Option<Vec<&Vec<usize>>> {
        let values = match operator {
            Operator::Equals(value) => std::slice::from_ref(value),
            Operator::In(values) => values,
            Operator::Exists if !self.holders.contains_key(key) => &[],
            _ => return None,
        };
        Some(values.iter().filter_map(|value| self.holders.get(key)?.get(value)).collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_finds_what_trying_everything_would() {
        let mut dice = StdRng::seed_from_u64(1);
        let label =
            |dice: &mut StdRng| (format!("k{}", dice.random_range(0..4)), format!("v{}", dice.random_range(0..3)));
        let all: Vec<Labels> = (0..60).map(|size| (0..size % 4).map(|_| label(&mut dice)).collect()).collect();
        let mut index = LabelIndex::default();
        for (position, labels) in all.iter().enumerate() {
            index.insert(position, ["a", "b"][position / 30], labels);
        }
        for size in 0..500 {
            let requirements = (0..size % 3).map(|_| {
                let (key, value) = label(&mut dice);
                let forms = ["K=V", "K!=V", "K in (V,v0)", "K notin (V)", "K", "!K", "absent"];
                forms[dice.random_range(0..forms.len())].replace('K', &key).replace('V', &value)
            });
            let selector: Selector = requirements.collect::<Vec<_>>().join(",").parse().unwrap();
            let mut found: Vec<_> = index.matching("a", &selector).collect();
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter((0..30).filter(|it| selector.matches(&all[*it]))), "{selector}");
        }
    }
}
