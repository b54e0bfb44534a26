//! Reads and writes of one object are linearizable: each seems to happen at one instant, between its start and its end.
//!
//! In general that takes a search. But a counter's writes have one possible order, that of its counts, and each read
//! belongs just after the write that it saw. So it is enough to check that this order never contradicts the clock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Finding, Lives};
use crate::commands::chaos::run::history::{History, Moment, Operation, Outcome, Request};
use crate::commands::chaos::run::object::Counter;

/// An operation that is known to have taken effect.
#[derive(Clone, Copy)]
struct Step<'a> {
    operation: &'a Operation,
    counter: Counter,
}

impl Step<'_> {
    fn is_read(self) -> bool {
        self.operation.request == Request::Get
    }

    fn place(self) -> (u64, bool) {
        (self.counter.count, self.is_read())
    }

    /// A write that got no answer could have taken effect at any later time.
    fn ended(self) -> Option<Moment> {
        matches!(self.operation.outcome, Outcome::Done(_)).then_some(self.operation.ended)
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Operation { name, started, apiserver, .. } = self.operation;
        let verb = if self.is_read() { "read" } else { "write" };
        write!(formatter, "the {verb} of {name} = {} at {started}", self.counter.count)?;
        apiserver.iter().try_for_each(|apiserver| write!(formatter, " through {apiserver}"))
    }
}

pub fn counters_have_one_order(history: &History, _: &Lives) -> Finding {
    let mut by_counter = BTreeMap::<&str, Vec<&Operation>>::new();
    for operation in &history.operations {
        by_counter.entry(&operation.name).or_default().push(operation);
    }
    let (mut finding, mut apiservers) = (Finding::default(), BTreeSet::new());
    for operations in by_counter.values() {
        let steps = steps(operations);
        finding.examined += steps.len();
        finding.violations.extend(unexplained(operations, &steps).into_iter().chain(out_of_order(&steps)));
        apiservers.extend(steps.iter().filter_map(|step| step.operation.apiserver.as_ref()));
    }
    Finding { remark: (apiservers.len() > 1).then(|| format!("through {} apiservers", apiservers.len())), ..finding }
}

/// A write without an answer counts if anybody was shown it. Otherwise it may as well not have happened.
fn steps<'a>(operations: &[&'a Operation]) -> Vec<Step<'a>> {
    let shown: BTreeSet<_> = operations.iter().filter_map(|it| it.object()?.counter).map(|it| it.write).collect();
    let step = |operation: &&'a Operation| {
        let counter = match (&operation.request, &operation.outcome) {
            (Request::Write(counter), Outcome::Unknown(_)) => counter.filter(|counter| shown.contains(&counter.write)),
            _ => operation.object()?.counter,
        };
        counter.map(|counter| Step { operation, counter })
    };
    operations.iter().filter_map(step).collect()
}

/// Each count has one write, and each read gives what that wrote.
fn unexplained(operations: &[&Operation], steps: &[Step]) -> Vec<String> {
    let (mut writes, mut violations) = (BTreeMap::new(), Vec::new());
    for write in steps.iter().filter(|step| !step.is_read()) {
        if let Some(other) = writes.insert(write.counter.count, write) {
            violations.push(format!("{other} and {write} both succeeded"));
        }
    }
    let is_written = |read: &Step| writes.get(&read.counter.count).is_some_and(|write| write.counter == read.counter);
    violations
        .extend(steps.iter().filter(|it| it.is_read() && !is_written(it)).map(|it| format!("no write explains {it}")));
    // Nobody deletes a counter.
    let created = steps.iter().filter_map(|step| step.ended()).min();
    let misses = operations.iter().filter(|it| it.request == Request::Get && matches!(it.outcome, Outcome::Done(None)));
    let misses = misses.filter(|miss| created.is_some_and(|created| created < miss.started));
    violations.extend(misses.map(|miss| format!("a read at {} found no {}", miss.started, miss.name)));
    violations
}

/// Sweeps through time with the furthest step that has ended. Whatever starts then must not belong before it.
fn out_of_order(steps: &[Step]) -> Vec<String> {
    let starts = steps.iter().map(|step| (step.operation.started, false, *step));
    let ends = steps.iter().filter_map(|step| Some((step.ended()?, true, *step)));
    let mut moments: Vec<_> = starts.chain(ends).collect();
    moments.sort_by_key(|(at, is_end, _)| (*at, *is_end));
    let (mut furthest, mut violations) = (None::<Step>, Vec::new());
    for (_, is_end, step) in moments {
        match furthest {
            Some(earlier) if earlier.place() > step.place() && !is_end => {
                violations.push(format!("{step} began after {earlier} had ended"));
            }
            _ if is_end && furthest.is_none_or(|earlier| earlier.place() < step.place()) => furthest = Some(step),
            _ => {}
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::chaos::run::object::{Kind, Object};

    /// Each is `w` for a write, `u` for one without an answer or `r` for a read, with its count, start and end.
    fn violations(operations: &[(char, u64, u128, u128)]) -> String {
        let operation = |&(sort, count, started, ended): &(char, u64, u128, u128)| {
            let counter = Some(Counter { count, write: count });
            let done = Outcome::Done(Some(Object { counter, ..Object::default() }.into()));
            Operation {
                started: Moment(started),
                ended: Moment(ended),
                apiserver: None,
                kind: Kind::ConfigMap,
                name: "c".to_owned(),
                request: if sort == 'r' { Request::Get } else { Request::Write(counter) },
                outcome: if sort == 'u' { Outcome::Unknown(String::new()) } else { done },
            }
        };
        let history = History { operations: operations.iter().map(operation).collect(), ..History::default() };
        counters_have_one_order(&history, &Lives::of(&history)).violations.join("; ")
    }

    #[test]
    fn overlapping_operations_may_go_either_way() {
        assert_eq!(violations(&[('w', 1, 0, 1), ('w', 2, 2, 9), ('r', 2, 3, 6), ('r', 1, 4, 8)]), "");
        assert_eq!(violations(&[('w', 1, 0, 1), ('u', 2, 2, 3), ('r', 1, 4, 5), ('r', 2, 6, 7)]), "");
        assert_eq!(violations(&[('w', 1, 0, 1), ('u', 2, 2, 3), ('r', 1, 4, 5)]), "");
    }

    #[test]
    fn each_way_of_contradicting_the_clock_is_found() {
        for (history, evidence) in [
            (&[('w', 1, 0, 1), ('w', 2, 2, 3), ('r', 1, 4, 5)][..], "read of c = 1 at 0.000s began after the write"),
            (&[('w', 1, 0, 1), ('u', 2, 2, 3), ('r', 2, 4, 5), ('r', 1, 6, 7)], "began after the read of c = 2"),
            (&[('r', 1, 0, 1), ('w', 1, 2, 3)], "write of c = 1 at 0.000s began after the read"),
            (&[('w', 1, 0, 1), ('r', 2, 2, 3)], "no write explains"),
            (&[('w', 1, 0, 3), ('w', 1, 1, 2)], "both succeeded"),
        ] {
            assert!(violations(history).contains(evidence), "{history:?}: {}", violations(history));
        }
    }
}
