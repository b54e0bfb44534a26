//! The limits on evaluation. A unit of cost buys one step, ten bytes read or written, or one item of a new list.
//! Work is paid for before it is done, so the limits bound both time and memory.

use std::collections::HashMap;
use std::sync::Arc;

use super::library::pattern::Pattern;
use super::{Error, Outcome};

const PER_EXPRESSION: u64 = 1_000_000;

/// What is left for the expressions that judge one write.
pub struct Budget {
    left: u64,
    left_to_expression: u64,
    /// Those whose compilation has been paid for.
    pub(super) patterns: HashMap<Arc<str>, Arc<Pattern>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { left: 10_000_000, left_to_expression: PER_EXPRESSION, patterns: HashMap::new() }
    }
}

impl Budget {
    pub fn for_match_conditions() -> Self {
        Self { left: 2_500_000, ..Self::default() }
    }

    pub(super) fn begin_expression(&mut self) {
        self.left_to_expression = PER_EXPRESSION;
    }

    /// Pays for work between expressions.
    pub fn spend(&mut self, units: u64) -> Outcome<()> {
        let left = self.left.checked_sub(units);
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(Error::OverBudget)
    }

    pub(super) fn charge(&mut self, units: u64) -> Outcome<()> {
        self.left_to_expression = self.left_to_expression.checked_sub(units).ok_or(Error::TooCostly)?;
        self.spend(units)
    }

    pub(super) fn charge_bytes(&mut self, bytes: u64) -> Outcome<()> {
        self.charge(bytes / 10)
    }
}
