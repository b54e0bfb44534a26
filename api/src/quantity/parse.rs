//! Reads a quantity: a sign, a decimal number and a suffix.

use std::str::FromStr;

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, NANO, Notation, Quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidQuantity {
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Format,
    #[error("unable to parse quantity's suffix")]
    Suffix,
    #[error("quantities must be smaller than 1e29")]
    TooLarge,
}

/// In billionths.
const TOO_LARGE: u128 = 10_u128.pow(38);

/// What a suffix multiplies by: `10^tens × 1024^kibis`.
struct Scale {
    notation: Notation,
    tens: i64,
    kibis: u32,
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        if text.is_empty() {
            return Err(InvalidQuantity::Format);
        }
        let (whole, rest) = split_digits(without_sign(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let scale = scale(suffix)?;
        let magnitude = nanos(whole, fraction, &scale);
        let magnitude = match scale.notation {
            // Upstream caps these, and only these, at what 64 bits hold.
            Notation::Binary => magnitude.unwrap_or(i128::MAX).min(i128::from(i64::MAX) * NANO),
            _ => magnitude.ok_or(InvalidQuantity::TooLarge)?,
        };
        Ok(Self { nanos: if text.starts_with('-') { -magnitude } else { magnitude }, notation: scale.notation })
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn scale(suffix: &str) -> Result<Scale, InvalidQuantity> {
    if let Some((step, _)) = (-3..).zip(DECIMAL_SUFFIXES).find(|(_, known)| *known == suffix) {
        return Ok(Scale { notation: Notation::Decimal, tens: 3 * step, kibis: 0 });
    }
    if let Some((kibis, _)) = (0..).zip(BINARY_SUFFIXES).find(|(_, known)| *known == suffix) {
        return Ok(Scale { notation: Notation::Binary, tens: 0, kibis });
    }
    let after_letters = suffix.trim_start_matches(|letter| "eEinumkKMGTP".contains(letter));
    if !split_digits(without_sign(after_letters)).1.is_empty() {
        return Err(InvalidQuantity::Format);
    }
    let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i32>().ok());
    Ok(Scale { notation: Notation::Exponent, tens: exponent.ok_or(InvalidQuantity::Suffix)?.into(), kibis: 0 })
}

/// The amount in billionths, rounded up, or `None` if it is too large. Linear in the digits, whatever the exponent.
fn nanos(whole: &str, fraction: &str, scale: &Scale) -> Option<i128> {
    let factor = 1024_u128.pow(scale.kibis);
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let count = whole.len() + fraction.len();
    // How many of the digits stand before the point, once the unit is a billionth.
    let point = i64::try_from(whole.len()).ok()? + scale.tens + 9;
    let kept = usize::try_from(point).unwrap_or(0).min(count);

    let mut amount =
        digits.clone().take(kept).try_fold(0_u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    if amount != 0 {
        let zeros = u32::try_from(point - i64::try_from(kept).ok()?).ok()?;
        amount = amount.checked_mul(10_u128.checked_pow(zeros)?)?.checked_mul(factor)?;
    }
    // Long multiplication of the digits past the point: a binary suffix can carry some of them back over it.
    let (carry, inexact) = digits.rev().take(count - kept).fold((0, false), |(carry, inexact), digit| {
        let product = digit * factor + carry;
        (product / 10, inexact || !product.is_multiple_of(10))
    });
    let total = amount.checked_add(carry + u128::from(inexact)).filter(|total| *total < TOO_LARGE)?;
    i128::try_from(total).ok()
}
