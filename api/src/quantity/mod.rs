//! Quantities such as `500m` and `1Gi`: exact arithmetic, and the one canonical spelling of each.

mod parse;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Sub};

pub use parse::InvalidQuantity;

/// Billionths in a unit. Nothing finer can be written.
const NANO: i128 = 1_000_000_000;
/// Each is a thousand times the one before, from a billionth.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1,024 times the one before, from one.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount, which remembers the family of suffixes it was written in. Only the amount is compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub fn from_value(value: i64) -> Self {
        Self { nanos: i128::from(value) * NANO, notation: Notation::Decimal }
    }

    pub fn from_milli(milli: i64) -> Self {
        Self { nanos: i128::from(milli) * (NANO / 1000), notation: Notation::Decimal }
    }

    pub fn from_nano(nanos: i64) -> Self {
        Self { nanos: nanos.into(), notation: Notation::Decimal }
    }

    /// An amount that prints as `Ki`, `Mi` and so on.
    pub fn from_bytes(bytes: i64) -> Self {
        Self { notation: Notation::Binary, ..Self::from_value(bytes) }
    }

    /// In whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        self.scaled(NANO)
    }

    /// In thousandths, rounded away from zero.
    pub fn milli(self) -> i64 {
        self.scaled(NANO / 1000)
    }

    /// Rounded away from zero to a thousandth, the precision that resource lists are stored in.
    pub fn rounded_to_milli(self) -> Self {
        Self { nanos: self.units(NANO / 1000).saturating_mul(NANO / 1000), ..self }
    }

    pub fn approximate(self) -> f64 {
        self.nanos as f64 / NANO as f64
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_whole(self) -> bool {
        self.nanos % NANO == 0
    }

    fn units(self, unit: i128) -> i128 {
        self.nanos / unit + (self.nanos % unit).signum()
    }

    fn scaled(self, unit: i128) -> i64 {
        i64::try_from(self.units(unit)).unwrap_or(if self.is_negative() { i64::MIN } else { i64::MAX })
    }

    /// A result is written like its first operand that is not zero.
    fn combined(self, other: Self, nanos: i128) -> Self {
        Self { nanos, notation: if self.is_zero() { other.notation } else { self.notation } }
    }
}

/// Divides `amount` by `base` as often as that is exact, at most `limit` times.
fn factor(mut amount: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut times = 0;
    while times < limit && amount % base == 0 {
        amount /= base;
        times += 1;
    }
    (amount, times)
}

/// The canonical form has no fraction and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notation {
            _ if self.is_zero() => f.write_str("0"),
            Notation::Binary if self.is_whole() && self.nanos.unsigned_abs() >= 1024 * NANO.unsigned_abs() => {
                let (digits, step) = factor(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{digits}{}", BINARY_SUFFIXES[step])
            }
            Notation::Binary | Notation::Decimal => {
                let (digits, step) = factor(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{digits}{}", DECIMAL_SUFFIXES[step])
            }
            Notation::Exponent => match factor(self.nanos, 1000, usize::MAX) {
                (digits, 3) => write!(f, "{digits}"),
                (digits, step) => write!(f, "{digits}e{}", 3 * step.cast_signed() - 9),
            },
        }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_add(other.nanos))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl From<Quantity> for k8s_openapi::apimachinery::pkg::api::resource::Quantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}
