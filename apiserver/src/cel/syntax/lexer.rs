//! Splits an expression into words, literals and symbols.

use super::Mistake;
use crate::cel::Value;

/// Names are compared at run time at no cost.
const MAX_WORD_BYTES: usize = 512;
/// The longer before the shorter.
const SYMBOLS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

pub struct Token<'a> {
    /// Empty at the end.
    pub text: &'a str,
    pub offset: usize,
    pub class: Class,
}

pub enum Class {
    Word,
    Symbol,
    /// Its sign decides whether it is in range.
    Integer(u64),
    Literal(Value),
}

pub fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn tokens(source: &str) -> Result<Vec<Token<'_>>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while !rest.is_empty() {
        if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
            continue;
        }
        let offset = source.len() - rest.len();
        let (class, after) = token(rest).map_err(|why| Mistake::new(offset, why))?;
        tokens.push(Token { text: &rest[..rest.len() - after.len()], offset, class });
        rest = after.trim_start();
    }
    Ok(tokens)
}

/// The first token of `text`, and what follows it.
fn token(text: &str) -> Result<(Class, &str), String> {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit()) {
        return number(text);
    }
    let after = text.trim_start_matches(is_word_character);
    let word = &text[..text.len() - after.len()];
    let prefix = word.to_ascii_lowercase();
    if after.starts_with(['"', '\'']) && matches!(&*prefix, "" | "r" | "b" | "br" | "rb") {
        let unreadable =
            || format!("Syntax error: token recognition error at: '{}'", text.lines().next().unwrap_or(""));
        return quoted(after, prefix.contains('r'), prefix.contains('b')).ok_or_else(unreadable);
    }
    match word {
        "true" | "false" => Ok((Class::Literal(Value::Bool(word == "true")), after)),
        "null" => Ok((Class::Literal(Value::Null), after)),
        "in" => Ok((Class::Symbol, after)),
        "" => {
            let after = SYMBOLS.iter().find_map(|symbol| text.strip_prefix(symbol));
            let first = || text.chars().next().unwrap_or_default();
            Ok((
                Class::Symbol,
                after.ok_or_else(|| format!("Syntax error: token recognition error at: '{}'", first()))?,
            ))
        }
        _ if word.len() > MAX_WORD_BYTES => Err(format!("a name may not be more than {MAX_WORD_BYTES} bytes")),
        _ => Ok((Class::Word, after)),
    }
}

fn number(text: &str) -> Result<(Class, &str), String> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let after = digits.trim_start_matches(|it: char| it.is_digit(radix));
    let fraction = after.strip_prefix('.').and_then(after_digits);
    let exponent = fraction.unwrap_or(after).strip_prefix(['e', 'E']);
    let exponent = exponent.and_then(|it| after_digits(it.strip_prefix(['+', '-']).unwrap_or(it)));
    if let (10, Some(after)) = (radix, exponent.or(fraction)) {
        let double = text[..text.len() - after.len()].parse().ok().filter(|it: &f64| it.is_finite());
        return Ok((Class::Literal(Value::Double(double.ok_or("invalid double literal")?)), after));
    }
    let whole = u64::from_str_radix(&digits[..digits.len() - after.len()], radix);
    match after.strip_prefix(['u', 'U']) {
        Some(after) => Ok((Class::Literal(Value::Uint(whole.or(Err("invalid uint literal"))?)), after)),
        None => Ok((Class::Integer(whole.or(Err("invalid int literal"))?), after)),
    }
}

/// What follows one digit or more.
fn after_digits(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(|it: char| it.is_ascii_digit())).filter(|after| after.len() < text.len())
}

fn quoted(text: &str, is_raw: bool, is_bytes: bool) -> Option<(Class, &str)> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))?;
    let (mut bytes, mut rest) = (Vec::new(), text.strip_prefix(quote)?.chars());
    while !rest.as_str().starts_with(quote) {
        let (character, is_byte) = match rest.next()? {
            '\n' | '\r' if quote.len() == 1 => return None,
            '\\' if !is_raw => escape(&mut rest)?,
            plain => (plain, false),
        };
        if is_byte && is_bytes {
            bytes.push(u8::try_from(character).ok()?);
        } else {
            bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
    }
    let value = if is_bytes { Value::Bytes(bytes.into()) } else { String::from_utf8(bytes).ok()?.into() };
    Some((Class::Literal(value), rest.as_str().strip_prefix(quote)?))
}

/// The character after a backslash, and whether it was given as one byte.
fn escape(rest: &mut std::str::Chars) -> Option<(char, bool)> {
    let (start, digits, radix) = match rest.next()? {
        'x' | 'X' => (0, 2, 16),
        'u' => (0, 4, 16),
        'U' => (0, 8, 16),
        first @ '0'..='3' => (first.to_digit(8)?, 2, 8),
        letter => {
            let position = "abfnrtv\\?\"'`".find(letter)?;
            return Some(("\x07\x08\x0c\n\r\t\x0b\\?\"'`".chars().nth(position)?, false));
        }
    };
    let code = (0..digits).try_fold(start, |code, _| Some(code * radix + rest.next()?.to_digit(radix)?))?;
    Some((char::from_u32(code)?, digits == 2))
}
