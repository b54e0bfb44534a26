//! The period of `@every`. Unlike a flag's duration it is stored, so it must be accepted just when upstream accepts it.

const SECOND: i64 = 1_000_000_000;

/// Whole seconds, and at least one.
pub fn seconds(text: &str) -> Result<i64, String> {
    let invalid = || format!("invalid duration {}", quoted(text));
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut nanoseconds = 0_i64;
    if rest == "0" {
        return Ok(1);
    }
    loop {
        let whole = take(&mut rest, |c| c.is_ascii_digit());
        let mut fraction = "";
        if let Some(after_point) = rest.strip_prefix('.') {
            rest = after_point;
            fraction = take(&mut rest, |c| c.is_ascii_digit());
        }
        if whole.is_empty() && fraction.is_empty() {
            return Err(invalid());
        }
        let unit = match take(&mut rest, |c| !c.is_ascii_digit() && c != '.') {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            "" => return Err(format!("missing unit in duration {}", quoted(text))),
            other => return Err(format!("unknown unit {} in duration {}", quoted(other), quoted(text))),
        };
        nanoseconds =
            amount(whole, fraction, unit).and_then(|more| nanoseconds.checked_add(more)).ok_or_else(invalid)?;
        if rest.is_empty() {
            return Ok(if text.starts_with('-') { 1 } else { (nanoseconds / SECOND).max(1) });
        }
    }
}

fn amount(whole: &str, fraction: &str, unit: i64) -> Option<i64> {
    let digit = |byte: u8| i64::from(byte - b'0');
    let whole = whole.bytes().try_fold(0_i64, |sum, byte| sum.checked_mul(10)?.checked_add(digit(byte)))?;
    let fraction = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    whole.checked_mul(unit)?.checked_add(fraction)
}

fn take<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=0x7f => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
