//! Timestamps and durations.

use coracle_api::cron::zone;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use crate::cel::operators::overflow;
use crate::cel::{Budget, Error, Outcome, Value};

/// Reading the rules of a named zone.
const ZONE_COST: u64 = 100;

/// Such as `1h30m` or `-1.5s`.
pub fn duration(text: &str) -> Outcome {
    let is_terse = text.chars().all(|it| it.is_ascii_digit() || "+-.hmsunµ".contains(it));
    let parsed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok().filter(|_| is_terse) };
    in_range(Some(parsed.ok_or_else(|| Error::new("invalid duration"))?))
}

/// A field of the format `duration` may also count days and weeks.
pub fn schema_duration(text: &str) -> Outcome {
    let spelled_out = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    duration(text).or_else(|_| in_range(spelled_out()))
}

pub fn timestamp(text: &str) -> Outcome {
    text.parse().map(Value::Timestamp).map_err(|_| Error::new("invalid timestamp"))
}

/// A duration is 64 bits of nanoseconds.
fn in_range(duration: Option<SignedDuration>) -> Outcome {
    duration.filter(|it| i64::try_from(it.as_nanos()).is_ok()).map(Value::Duration).ok_or_else(overflow)
}

pub fn arithmetic(name: &str, a: &Value, b: &Value) -> Outcome {
    let moved = |time: Result<Timestamp, _>| time.map(Value::Timestamp).map_err(|_| Error::new("timestamp overflow"));
    match (name, a, b) {
        ("_+_", Value::Duration(a), Value::Duration(b)) => in_range(a.checked_add(*b)),
        ("_-_", Value::Duration(a), Value::Duration(b)) => in_range(a.checked_sub(*b)),
        ("_-_", Value::Timestamp(a), Value::Timestamp(b)) => in_range(Some(a.duration_since(*b))),
        ("_-_", Value::Timestamp(time), Value::Duration(by)) => moved(time.checked_sub(*by)),
        ("_+_", Value::Timestamp(time), Value::Duration(by)) | ("_+_", Value::Duration(by), Value::Timestamp(time)) => {
            moved(time.checked_add(*by))
        }
        _ => Err(Error::new(format!("no such overload: {name}"))),
    }
}

pub fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    let part = match (name, arguments) {
        ("getHours", [Value::Duration(it)]) => Some(it.as_hours()),
        ("getMinutes", [Value::Duration(it)]) => Some(it.as_mins()),
        ("getSeconds", [Value::Duration(it)]) => Some(it.as_secs()),
        ("getMilliseconds", [Value::Duration(it)]) => it.as_millis().try_into().ok(),
        (_, [Value::Timestamp(time)]) => part_of(name, *time, &TimeZone::UTC),
        (_, [Value::Timestamp(time), Value::String(zone)]) => {
            budget.charge(ZONE_COST)?;
            part_of(name, *time, &fixed_zone(zone).map_or_else(|| zone::named(zone).map_err(Error::new), Ok)?)
        }
        _ => None,
    };
    part.map(Value::Int).ok_or_else(Error::no_overload)
}

/// Such as `-08:00`.
fn fixed_zone(text: &str) -> Option<TimeZone> {
    let (hours, minutes) = text.split_once(':')?;
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(minutes * if text.starts_with('-') { -60 } else { 60 }).ok().map(TimeZone::fixed)
}

fn part_of(name: &str, time: Timestamp, zone: &TimeZone) -> Option<i64> {
    let time = zone.to_datetime(time);
    Some(match name {
        "getFullYear" => time.year().into(),
        "getMonth" => (time.month() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfYear" => (time.day_of_year() - 1).into(),
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond().into(),
        _ => return None,
    })
}
