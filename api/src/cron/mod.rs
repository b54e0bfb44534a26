//! A CronJob's schedule, in upstream's dialect and with its error texts.

mod calendar;
mod field;
mod period;
#[cfg(test)]
mod tests;
pub mod zone;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::calendar::Calendar;
use crate::time;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchedule(String);

#[derive(Debug)]
pub enum Schedule {
    /// Whenever the clocks of the zone show a time in the calendar.
    Calendar(Calendar, TimeZone),
    /// This many seconds after the previous run.
    Every(i64),
}

impl Schedule {
    /// A `TZ=` or `CRON_TZ=` prefix, which only old CronJobs have, overrides `zone`.
    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, InvalidSchedule> {
        let prefixed = text.strip_prefix("TZ=").or_else(|| text.strip_prefix("CRON_TZ="));
        let (zone, text) = match prefixed.and_then(|rest| rest.split_once(' ')) {
            Some((name, rest)) => {
                let unknown = |error| InvalidSchedule(format!("provided bad location {name}: {error}"));
                (zone::named(name).map_err(unknown)?, rest.trim())
            }
            None => (zone, text),
        };
        if let Some(period) = text.strip_prefix("@every ") {
            let invalid = |why| InvalidSchedule(format!("failed to parse duration {text}: time: {why}"));
            return period::seconds(period).map(Self::Every).map_err(invalid);
        }
        let fields = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(InvalidSchedule(format!("unrecognized descriptor: {text}"))),
            _ => text,
        };
        Ok(Self::Calendar(Calendar::parse(fields).map_err(InvalidSchedule)?, zone))
    }

    /// The first run after `previous`. There is none on a date such as 31 February.
    pub fn next(&self, previous: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Calendar(calendar, zone) => calendar.next(previous, zone),
            Self::Every(seconds) => Timestamp::from_second(previous.as_second() + seconds).ok(),
        }
    }

    /// The last of the runs that follow `previous` and are due by `now`, found without visiting the others.
    pub fn latest(&self, previous: Timestamp, now: Timestamp) -> Option<Timestamp> {
        if let Self::Every(seconds) = self {
            let periods = (now.as_second() - previous.as_second()) / seconds;
            return Timestamp::from_second(previous.as_second() + periods * seconds).ok().filter(|_| periods > 0);
        }
        let mut run = self.next(previous.max(time::after(now, -calendar::HORIZON))).filter(|run| *run <= now)?;
        // No run lies between `limit` and `now`. Each turn halves what is left, so there are fewer than 30.
        let mut limit = time::stamp(now).0;
        while run < limit {
            let middle = time::after(run, limit.duration_since(run).as_secs() / 2);
            match self.next(middle).filter(|later| *later <= limit) {
                Some(later) => run = later,
                None => limit = middle,
            }
        }
        Some(run)
    }
}
