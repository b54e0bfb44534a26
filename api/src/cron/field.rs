//! One of a schedule's five fields: a list of values, ranges and steps.

use std::num::IntErrorKind;

/// What a field may hold. Names count up from `lowest`.
pub struct Unit {
    lowest: u64,
    highest: u64,
    names: &'static [&'static str],
}

pub const MINUTE: Unit = Unit { lowest: 0, highest: 59, names: &[] };
pub const HOUR: Unit = Unit { lowest: 0, highest: 23, names: &[] };
pub const DAY: Unit = Unit { lowest: 1, highest: 31, names: &[] };
pub const MONTH: Unit = Unit {
    lowest: 1,
    highest: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
pub const WEEKDAY: Unit = Unit { lowest: 0, highest: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

#[derive(Clone, Copy, Debug, Default)]
pub struct Field {
    /// A bit for each value.
    values: u64,
    /// Whether it has a `*` or `?` that skips nothing. `*/2` is not one, and neither is a range of every value.
    pub is_wildcard: bool,
}

impl Field {
    pub fn parse(text: &str, unit: &Unit) -> Result<Self, String> {
        let mut field = Self::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            field.add(item, unit)?;
        }
        Ok(field)
    }

    fn add(&mut self, item: &str, unit: &Unit) -> Result<(), String> {
        let (range, step) = split(item, '/');
        let (first, last) = split(range, '-');
        let is_star = matches!(first, "*" | "?");
        let first = if is_star { unit.lowest } else { unit.value(first)? };
        let last = match last {
            _ if is_star => unit.highest,
            Some(last) if last.contains('-') => return Err(format!("too many hyphens: {item}")),
            Some(last) => unit.value(last)?,
            None if step.is_some() => unit.highest,
            None => first,
        };
        let step = match step {
            Some(step) if step.contains('/') => return Err(format!("too many slashes: {item}")),
            Some(step) => number(step)?,
            None => 1,
        };
        if let Some(fault) = unit.fault(first, last, step) {
            return Err(format!("{fault}: {item}"));
        }
        (first..=last).filter(|value| (value - first) % step == 0).for_each(|value| self.values |= 1 << value);
        self.is_wildcard |= is_star && step == 1;
        Ok(())
    }

    pub fn has(self, value: i8) -> bool {
        self.values >> value & 1 == 1
    }

    /// Its values in order, leaving out those below `least`.
    pub fn at_least(self, least: i8) -> impl Iterator<Item = i8> {
        (least..60).filter(move |value| self.has(*value))
    }
}

impl Unit {
    fn value(&self, text: &str) -> Result<u64, String> {
        let named = self.names.iter().zip(self.lowest..).find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map_or_else(|| number(text), |(_, value)| Ok(value))
    }

    fn fault(&self, first: u64, last: u64, step: u64) -> Option<String> {
        let Self { lowest, highest, .. } = *self;
        if first < lowest {
            Some(format!("beginning of range ({first}) below minimum ({lowest})"))
        } else if last > highest {
            Some(format!("end of range ({last}) above maximum ({highest})"))
        } else if first > last {
            Some(format!("beginning of range ({first}) beyond end of range ({last})"))
        } else {
            (step == 0).then(|| "step of range should be a positive number".to_owned())
        }
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, rest)| (head, Some(rest)))
}

fn number(text: &str) -> Result<u64, String> {
    let number = text.parse::<i64>().map_err(|error| {
        let overflows = matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow);
        let why = if overflows { "value out of range" } else { "invalid syntax" };
        format!("failed to parse int from {text}: strconv.Atoi: parsing {text:?}: {why}")
    })?;
    number.try_into().map_err(|_| format!("negative number ({number}) not allowed: {text}"))
}
