//! The five fields together, and the search for the next instant at which a zone's clocks match them.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use super::field::{DAY, Field, HOUR, MINUTE, MONTH, WEEKDAY};
use crate::time;

/// In seconds. The rarest date is 29 February, which can be eight years away.
pub const HORIZON: i64 = 9 * 365 * 24 * 3600;

#[derive(Debug)]
pub struct Calendar {
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

impl Calendar {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(format!("expected exactly 5 fields, found {}: [{}]", fields.len(), fields.join(" ")));
        };
        Ok(Self {
            minutes: Field::parse(minutes, &MINUTE)?,
            hours: Field::parse(hours, &HOUR)?,
            days: Field::parse(days, &DAY)?,
            months: Field::parse(months, &MONTH)?,
            weekdays: Field::parse(weekdays, &WEEKDAY)?,
        })
    }

    /// Searches each stretch between two changes of the clocks by itself. So a time that daylight saving skips has
    /// no run, and one that it repeats has two.
    pub(super) fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let horizon = time::after(after, HORIZON);
        let mut start = Timestamp::from_second(after.as_second() + 1).ok()?;
        while start < horizon {
            let offset = zone.to_offset(start);
            let end = zone.following(start).next().map_or(horizon, |change| change.timestamp().min(horizon));
            if let Some(found) = self.first_within(offset.to_datetime(start), offset.to_datetime(end)) {
                return offset.to_timestamp(found).ok();
            }
            start = end;
        }
        None
    }

    /// From `start` until just before `end`.
    fn first_within(&self, start: DateTime, end: DateTime) -> Option<DateTime> {
        let dates = std::iter::successors(Some(start.date()), |date| {
            if self.months.has(date.month()) { *date } else { date.last_of_month() }.tomorrow().ok()
        });
        let matching = dates.take_while(|date| *date <= end.date()).filter(|date| self.has_date(*date));
        let mut runs = matching.filter_map(|date| {
            let earliest = if date == start.date() { start.time() } else { Time::midnight() };
            Some(date.to_datetime(self.first_time(earliest)?))
        });
        runs.next().filter(|run| *run < end)
    }

    fn first_time(&self, earliest: Time) -> Option<Time> {
        self.hours.at_least(earliest.hour()).find_map(|hour| {
            let least = if hour == earliest.hour() { earliest.minute() + i8::from(earliest.second() > 0) } else { 0 };
            Time::new(hour, self.minutes.at_least(least).next()?, 0, 0).ok()
        })
    }

    fn has_date(&self, date: Date) -> bool {
        let (day, weekday) = (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        // When both are restricted, either will do: `0 0 13 * 5` is every 13th and every Friday.
        let either_will_do = !self.days.is_wildcard && !self.weekdays.is_wildcard;
        self.months.has(date.month()) && if either_will_do { day || weekday } else { day && weekday }
    }
}
