//! The `format`s that are checked. Any other is ignored, with a warning to whoever defines it.

use std::net::{IpAddr, Ipv6Addr};

use base64::prelude::*;

use super::Node;
use crate::validation::syntax;

type Check = fn(&str) -> bool;

/// The schema's format, unless it means nothing for the schema's type.
pub fn recognized(schema: Node<'_>) -> Option<&str> {
    let format = schema.text("format");
    let is_known = match schema.text("type") {
        _ if format.is_empty() => false,
        "" | "string" => of_string(format).is_some(),
        "integer" => matches!(format, "int32" | "int64"),
        "number" => matches!(format, "float" | "double"),
        _ => false,
    };
    is_known.then_some(format)
}

pub(super) fn of_string(format: &str) -> Option<Check> {
    let check: Check = match format.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_hex(text, &[24]),
        "byte" => |text| !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "cidr" => is_cidr,
        "creditcard" => is_credit_card,
        "date" => is_date,
        "datetime" => is_date_time,
        "duration" => is_duration,
        "email" => is_email,
        "hexcolor" => |text| is_hex(text.strip_prefix('#').unwrap_or(text), &[3, 6]),
        "hostname" => is_hostname,
        "ipv4" => |text| is_ipv4(text) || (text.contains('.') && text.parse::<Ipv6Addr>().is_ok()),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "isbn" => |text| is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10,
        "isbn13" => is_isbn13,
        "k8slongname" => |text| syntax::dns_subdomain(text).is_empty(),
        "k8sshortname" => |text| syntax::dns_label(text).is_empty(),
        "mac" => is_mac,
        "password" => |_| true,
        "rgbcolor" => is_rgb_color,
        "ssn" => |text| fits(&text.replace(' ', "-"), "000-00-0000"),
        "uri" => is_uri,
        "uuid" => |text| uuid_digits(text).is_some(),
        "uuid3" => |text| uuid_digits(text).is_some_and(|(version, _)| version == '3'),
        "uuid4" => {
            |text| uuid_digits(text).is_some_and(|(version, variant)| version == '4' && "89abAB".contains(variant))
        }
        "uuid5" => {
            |text| uuid_digits(text).is_some_and(|(version, variant)| version == '5' && "89abAB".contains(variant))
        }
        _ => return None,
    };
    Some(check)
}

/// Whether `text` is `shape` with any digit for each zero.
fn fits(text: &str, shape: &str) -> bool {
    let is_alike = |(own, wanted): (u8, u8)| own == wanted || (wanted == b'0' && own.is_ascii_digit());
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(is_alike)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Leading zeros are allowed.
fn is_ipv4(text: &str) -> bool {
    text.split('.').count() == 4 && text.split('.').all(|part| is_digits(part) && part.parse::<u8>().is_ok())
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/').filter(|(_, length)| is_digits(length)) else { return false };
    let most = if is_ipv4(address) { 32 } else { 128 };
    (is_ipv4(address) || address.parse::<IpAddr>().is_ok()) && length.parse().is_ok_and(|length: u8| length <= most)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let digits = text.split(separator).count() * width;
        matches!(digits, 12 | 16 | 40) && text.split(separator).all(|group| is_hex(group, &[width]))
    })
}

fn is_hostname(text: &str) -> bool {
    // As upstream, a name without a dot may have a dash only as its second character.
    if !text.contains('.') && text.chars().skip(2).any(|c| c == '-') {
        return false;
    }
    let is_edge = |c: char| c.is_alphanumeric();
    let is_label = |label: &str| label.len() <= 63 && syntax::is_word(label, is_edge, "-");
    let is_top_level = |label: &str| label.chars().count() >= 2 && label.chars().all(char::is_alphabetic);
    text.len() <= 255
        && text.split('.').all(is_label)
        && text.rsplit_once('.').is_none_or(|(_, last)| is_top_level(last))
}

fn is_email(text: &str) -> bool {
    let bracketed = text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
    let Some((local, domain)) = bracketed.map_or(text.trim(), |(_, address)| address).rsplit_once('@') else {
        return false;
    };
    let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && !r#"()<>[]:;@\,""#.contains(c);
    let is_dotted = |text: &str| text.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_plain));
    (is_dotted(local) || (local.len() > 2 && local.starts_with('"') && local.ends_with('"'))) && is_dotted(domain)
}

/// An absolute URI or an absolute path.
fn is_uri(text: &str) -> bool {
    let path = text.split('?').next().unwrap_or_default();
    let is_escaped = path.split('%').skip(1).all(|rest| rest.get(..2).is_some_and(|digits| is_hex(digits, &[2])));
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let has_good_host = |rest: &str| {
        let authority = rest.strip_prefix("//").and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let port = authority.rsplit(['@', ']']).next().and_then(|host| host.rsplit_once(':')).unwrap_or_default().1;
        !authority.contains(' ') && (port.is_empty() || is_digits(port))
    };
    let is_absolute = path.split_once(':').is_some_and(|(scheme, rest)| is_scheme(scheme) && has_good_host(rest));
    is_escaped
        && !text.contains(|c: char| c.is_ascii_control())
        && (path.starts_with('/') || path == "*" || is_absolute)
}

/// The digits that give the version and the variant. Each dash is optional.
fn uuid_digits(text: &str) -> Option<(char, char)> {
    let mut rest = text;
    for width in [8, 4, 4, 4] {
        let (_, after) = rest.split_at_checked(width).filter(|(group, _)| is_hex(group, &[width]))?;
        rest = after.strip_prefix('-').unwrap_or(after);
    }
    let digit = |index| text.chars().filter(|&c| c != '-').nth(index);
    digit(12).zip(digit(16)).filter(|_| is_hex(rest, &[12]))
}

fn is_date(text: &str) -> bool {
    fits(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let Some((date, time)) = text.split_once(['T', 't']) else { return false };
    let Some((clock, zone)) = time.find(['Z', 'z', '+', '-']).map(|at| time.split_at(at)) else { return false };
    let (whole, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let is_clock = fits(whole, "00:00:00") && whole.split(':').zip(["23", "59", "59"]).all(|(part, most)| part <= most);
    let is_zone = zone.eq_ignore_ascii_case("z") || fits(zone, "+00:00") || fits(zone, "-00:00");
    is_date(date) && is_clock && is_digits(fraction) && is_zone
}

/// Go's `1h30m`, or words as in `3 days`. As upstream, one number with a unit anywhere in the text is enough.
fn is_duration(text: &str) -> bool {
    const SHORT: [&str; 11] = ["ns", "us", "µs", "ms", "s", "m", "h", "hr", "d", "w", "wk"];
    const LONG: [&str; 8] = ["nano", "micro", "milli", "sec", "min", "hour", "day", "week"];
    let is_unit = |after_digit: &str| {
        let unit =
            after_digit.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
        SHORT.contains(&unit.as_str()) || LONG.iter().any(|long| unit.starts_with(long))
    };
    text == "0" || text.split(|c: char| c.is_ascii_digit()).skip(1).any(is_unit)
}

fn is_rgb_color(text: &str) -> bool {
    let channels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')).unwrap_or_default().split(',');
    let is_channel = |text: &str| text.parse::<u8>().is_ok_and(|number| number.to_string() == text);
    channels.clone().count() == 3 && channels.map(str::trim).all(is_channel)
}

fn isbn_digits(text: &str, count: usize) -> Option<Vec<u32>> {
    let signs = text.chars().filter(|&c| c != '-' && !c.is_whitespace()).enumerate();
    let value = |(index, c): (usize, char)| if (count, index, c) == (10, 9, 'X') { Some(10) } else { c.to_digit(10) };
    signs.map(value).collect::<Option<Vec<_>>>().filter(|digits| digits.len() == count)
}

fn is_isbn10(text: &str) -> bool {
    isbn_digits(text, 10)
        .is_some_and(|digits| digits.iter().zip(1..).map(|(a, b)| a * b).sum::<u32>().is_multiple_of(11))
}

fn is_isbn13(text: &str) -> bool {
    let sum = |digits: Vec<u32>| digits.iter().zip([1, 3].iter().cycle()).map(|(a, b)| a * b).sum::<u32>();
    isbn_digits(text, 13).is_some_and(|digits| sum(digits).is_multiple_of(10))
}

/// By Luhn's checksum, whatever stands between the digits.
fn is_credit_card(text: &str) -> bool {
    let digits: Vec<_> = text.chars().rev().filter_map(|c| c.to_digit(10)).collect();
    let weighted = digits.iter().zip([1, 2].iter().cycle()).map(|(a, b)| a * b / 10 + a * b % 10);
    (13..=16).contains(&digits.len()) && weighted.sum::<u32>().is_multiple_of(10)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_format_takes_one_text_and_refuses_its_neighbour() {
        let cases = [
            ("bsonobjectid", "507f1f77bcf86cd799439011", "507f1f77bcf86cd79943901"),
            ("byte", "aGk=", "aGk"),
            ("cidr", "10.0.0.0/8", "10.0.0.0/33"),
            ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
            ("date", "2024-02-29", "2023-02-29"),
            ("date-time", "2024-02-29T23:59:59.5+01:00", "2024-02-29T24:00:00Z"),
            ("duration", "3 days", "3 moons"),
            ("email", "Ann <ann@example.com>", "ann@@example.com"),
            ("hexcolor", "#fa0", "#fa00"),
            ("hostname", "a-1.example.com", "-a.example.com"),
            ("hostname", "a-b", "ab-c"),
            ("ipv4", "10.0.0.1", "10.0.0.256"),
            ("ipv6", "::1", "10.0.0.1"),
            ("isbn10", "0-321-75104-3", "0-321-75104-4"),
            ("isbn13", "978-0321751041", "978-0321751042"),
            ("k8s-long-name", "a.b", "a..b"),
            ("k8s-short-name", "a-b", "a.b"),
            ("mac", "00:1a:2b:3c:4d:5e", "00:1a:2b:3c:4d"),
            ("rgbcolor", "rgb(0, 10, 255)", "rgb(0, 10, 256)"),
            ("ssn", "123-45-6789", "123-456-789"),
            ("uri", "https://example.com:8/a%20b", "example.com/a"),
            ("uuid", "A8098C1AF86E11DABD1A00112444BE1E", "a8098c1a-f86e-11da-bd1a-00112444be1"),
            ("uuid4", "16fd2706-8baf-433b-82eb-8c7fada847da", "a8098c1a-f86e-11da-bd1a-00112444be1e"),
        ];
        for (format, good, bad) in cases {
            let check = super::of_string(format).unwrap();
            assert!(check(good) && !check(bad) && !check("") && !check("€€€ €€€"), "{format}");
        }
    }
}
