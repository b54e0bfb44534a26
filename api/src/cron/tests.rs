//! The dialect, its refusals, and the search for runs.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Schedule, zone};

fn schedule(text: &str, zone: &str) -> Schedule {
    Schedule::parse(text, zone::named(zone).unwrap()).unwrap()
}

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// The first three runs after `start`, on the zone's clocks.
fn runs(text: &str, zone: &str, start: &str, format: &str) -> String {
    let schedule = schedule(text, zone);
    let runs = std::iter::successors(schedule.next(at(start)), |run| schedule.next(*run)).take(3);
    Vec::from_iter(runs.map(|run| run.to_zoned(zone::named(zone).unwrap()).strftime(format).to_string())).join(", ")
}

#[test]
fn ranges_steps_names_and_macros() {
    for (text, expected) in [
        ("* * * * ?", "Thu 01-01 00:01, Thu 01-01 00:02, Thu 01-01 00:03"),
        ("45/10 */23 * * *", "Thu 01-01 00:45, Thu 01-01 00:55, Thu 01-01 23:45"),
        ("+5,,7\t1-4/3 * * *", "Thu 01-01 01:05, Thu 01-01 01:07, Thu 01-01 04:05"),
        ("0 0 * FEB-mar Sun,6", "Sun 02-01 00:00, Sat 02-07 00:00, Sun 02-08 00:00"),
        ("0 0 31 * *", "Sat 01-31 00:00, Tue 03-31 00:00, Sun 05-31 00:00"),
        ("@weekly", "Sun 01-04 00:00, Sun 01-11 00:00, Sun 01-18 00:00"),
        ("@monthly", "Sun 02-01 00:00, Sun 03-01 00:00, Wed 04-01 00:00"),
        ("@every 1.5h30m", "Thu 01-01 02:00, Thu 01-01 04:00, Thu 01-01 06:00"),
        ("CRON_TZ=Asia/Kolkata  @daily", "Thu 01-01 18:30, Fri 01-02 18:30, Sat 01-03 18:30"),
        ("0 0 31 2 *", ""),
        (", * * * *", ""),
    ] {
        assert_eq!(runs(text, "UTC", "2026-01-01T00:00:00Z", "%a %m-%d %R"), expected, "{text}");
    }
    assert_eq!(runs("0 0 29 2 *", "Europe/Paris", "2093-01-01T00:00:00Z", "%Y"), "2096, 2104, 2108");
    for period in ["0", "-1h", "1\u{b5}s", "1999ms"] {
        assert_eq!(runs(&format!("@every {period}"), "UTC", "2026-01-01T00:00:00.7Z", "%S%.f"), "01, 02, 03");
    }
}

#[test]
fn either_day_will_do_unless_one_is_a_wildcard() {
    // 2 January 2026 is a Friday.
    for (days, expected) in [
        ("13 * 5", "02, 09, 13"),
        ("*/2 * 5", "02, 03, 05"),
        ("1-31 * 5", "02, 03, 04"),
        ("*/1 * 5", "02, 09, 16"),
        ("3,? * 5", "02, 09, 16"),
        ("5,7,9 * ?", "05, 07, 09"),
    ] {
        assert_eq!(runs(&format!("0 0 {days}"), "UTC", "2026-01-01T00:00:00Z", "%d"), expected, "{days}");
    }
}

#[test]
fn a_skipped_time_has_no_run_and_a_repeated_one_has_two() {
    for (text, zone, day, expected) in [
        ("30 2 * * *", "America/New_York", "03-07", "07 02:30-0500, 09 02:30-0400, 10 02:30-0400"),
        ("0 3 * * *", "America/New_York", "03-07", "07 03:00-0500, 08 03:00-0400, 09 03:00-0400"),
        ("30 1 * * *", "America/New_York", "11-01", "01 01:30-0400, 01 01:30-0500, 02 01:30-0500"),
        ("0 2 * * *", "America/New_York", "11-01", "01 02:00-0500, 02 02:00-0500, 03 02:00-0500"),
        ("@daily", "America/Havana", "03-07", "07 00:00-0500, 09 00:00-0400, 10 00:00-0400"),
        ("15,45 2 * * *", "Australia/Lord_Howe", "10-03", "04 02:45+1100, 05 02:15+1100, 05 02:45+1100"),
        ("@every 24h", "Europe/Paris", "03-28", "29 01:00+0100, 30 02:00+0200, 31 02:00+0200"),
    ] {
        assert_eq!(runs(text, zone, &format!("2026-{day}T00:00:00Z"), "%d %R%z"), expected, "{text} in {zone}");
    }
}

#[test]
fn a_refusal_has_upstreams_text() {
    for (text, expected) in [
        ("* * * * * *", "expected exactly 5 fields, found 6: [* * * * * *]"),
        (" @daily", "expected exactly 5 fields, found 1: [@daily]"),
        ("* * * * 7", "end of range (7) above maximum (6): 7"),
        ("* * 0 * *", "beginning of range (0) below minimum (1): 0"),
        ("70/2 * * * *", "beginning of range (70) beyond end of range (59): 70/2"),
        ("*/0 * * * *", "step of range should be a positive number: */0"),
        ("*/-1 * * * *", "negative number (-1) not allowed: -1"),
        ("1-2-3 * * * *", "too many hyphens: 1-2-3"),
        ("1/2/3 * * * *", "too many slashes: 1/2/3"),
        ("* * L * *", r#"failed to parse int from L: strconv.Atoi: parsing "L": invalid syntax"#),
        ("@reboot", "unrecognized descriptor: @reboot"),
        ("@every 5", r#"failed to parse duration @every 5: time: missing unit in duration "5""#),
        ("@every 1d", r#"failed to parse duration @every 1d: time: unknown unit "d" in duration "1d""#),
        ("@every 9999999h", r#"failed to parse duration @every 9999999h: time: invalid duration "9999999h""#),
        ("TZ=utc @daily", "provided bad location utc: unknown time zone utc"),
    ] {
        assert_eq!(Schedule::parse(text, jiff::tz::TimeZone::UTC).unwrap_err().to_string(), expected);
    }
}

#[test]
fn the_latest_run_is_found_after_any_outage() {
    let (long_ago, now) = (at("0001-01-01T00:00:07Z"), at("2026-12-25T10:30:59.5Z"));
    for (text, expected) in [
        ("* * * * *", "2026-12-25T10:30:00Z"),
        ("* * * 1 *", "2026-01-31T23:59:00Z"),
        ("0 0 29 2 *", "2024-02-29T00:00:00Z"),
        ("@every 1h", "2026-12-25T10:00:07Z"),
    ] {
        assert_eq!(schedule(text, "UTC").latest(long_ago, now), Some(at(expected)), "{text}");
        assert_eq!(schedule(text, "UTC").latest(at(expected), now), None, "{text}");
        assert_eq!(schedule(text, "Europe/Paris").latest(Timestamp::MAX, now), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_search_agrees_with_watching_the_clock(
        (zone, day) in select(&[
            ("Europe/Paris", "03-28"), ("Europe/Paris", "10-24"), ("America/Santiago", "04-04"),
            ("America/Santiago", "09-05"), ("Australia/Lord_Howe", "04-04"), ("Asia/Kathmandu", "12-31"),
        ][..]),
        minute in 0..60_i8, step in 1..60_i8, first_hour in 0..4_i8, hour_step in 1..24_i8, length in 1..3000_i64,
    ) {
        let schedule = schedule(&format!("{minute}/{step} {first_hour}/{hour_step} * * *"), zone);
        let (start, zone) = (at(&format!("2026-{day}T00:00:00Z")), zone::named(zone).unwrap());
        let now = start + SignedDuration::from_mins(length);
        let minutes = (1..=length).map(|minutes| start + SignedDuration::from_mins(minutes));
        let seen = Vec::from_iter(minutes.filter(|instant| {
            let clock = zone.to_datetime(*instant);
            let fits = |value: i8, first: i8, step: i8| value >= first && (value - first) % step == 0;
            fits(clock.minute(), minute, step) && fits(clock.hour(), first_hour, hour_step)
        }));
        let found = std::iter::successors(schedule.next(start), |run| schedule.next(*run));
        prop_assert_eq!(&Vec::from_iter(found.take_while(|run| *run <= now)), &seen);
        prop_assert_eq!(schedule.latest(start, now), seen.last().copied());
    }

    #[test]
    fn no_text_panics(text in r"(@every [-+]?([0-9]{0,20}\.?[0-9]{0,20}[hmsé]){1,2}|([*?0-9][-/,]?[0-9]{0,2} ){5})") {
        if let Ok(schedule) = Schedule::parse(&text, jiff::tz::TimeZone::UTC) {
            for start in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
                prop_assert!(schedule.next(start).is_none_or(|run| run > start));
            }
        }
    }
}
