//! Parses five-field cron patterns, and computes their next times on a time zone's wall clock.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::moment::resolve_wall_time;

/// Limits the local times skipped when clocks go back. It covers the longest repeat in any zone.
const MAX_SKIPPED_TIMES: usize = 1_500;

pub struct Recurrence(Cron);

impl Recurrence {
    /// Parses a pattern. The error is for the model.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        parser.sloppy_ranges(true).build().parse(pattern).map(Self).map_err(|error| {
            format!("`cron` takes five fields: minute, hour, day, month, weekday. {error}")
        })
    }

    fn wall_times(&self, after: DateTime) -> impl Iterator<Item = DateTime> {
        let next = |time: &DateTime| self.0.find_next_occurrence(time, false).ok();
        std::iter::successors(next(&after), next)
    }

    /// Returns the next firing. The pattern is followed on the wall clock alone, so each time that
    /// it names fires once, whatever daylight saving does to that time.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let wall_times = self.wall_times(zone.to_datetime(time)).take(MAX_SKIPPED_TIMES);
        wall_times.filter_map(|wall| resolve_wall_time(wall, zone)).find(|next| *next > time)
    }

    pub fn times_after(&self, time: Timestamp, zone: &TimeZone) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time, zone), |last| self.next_after(*last, zone))
    }

    /// The fewest minutes between two of its times. None if it names no day that exists.
    pub fn shortest_gap(&self) -> Option<i64> {
        // Two days of quarter hours, from a fixed start so that the verdict never changes.
        let start = jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0);
        let times: Vec<_> = self.wall_times(start).take(2 * 24 * 4).collect();
        times.windows(2).map(|pair| pair[0].duration_until(pair[1]).as_secs() / 60).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wall_time_fires_once_across_daylight_saving() {
        let table = [
            // The hour stays, and the offset moves.
            (
                "America/New_York",
                "0 9 * * 1-5",
                "2027-03-12T00:00Z",
                "03-12 09:00-05, 03-15 09:00-04, 03-16 09:00-04",
            ),
            // A skipped time fires at the end of the gap, and several of them as one.
            (
                "America/New_York",
                "30 2 * * *",
                "2027-03-13T00:00Z",
                "03-13 02:30-05, 03-14 03:00-04, 03-15 02:30-04",
            ),
            (
                "America/New_York",
                "*/30 * * * *",
                "2027-03-14T06:15Z",
                "03-14 01:30-05, 03-14 03:00-04, 03-14 03:30-04",
            ),
            (
                "Australia/Lord_Howe",
                "15 2 * * *",
                "2027-10-01T00:00Z",
                "10-02 02:15+10:30, 10-03 02:30+11, 10-04 02:15+11",
            ),
            // The gap ends on the next day, which the pattern does not name.
            (
                "America/Nuuk",
                "30 23 * * 6",
                "2024-03-25T00:00Z",
                "03-31 00:00-01, 04-06 23:30-01, 04-13 23:30-01",
            ),
            // A repeated time fires on its first pass only, even when asked during the second.
            (
                "Europe/London",
                "30 1 * * *",
                "2027-10-30T00:00Z",
                "10-30 01:30+01, 10-31 01:30+01, 11-01 01:30+00",
            ),
            (
                "Europe/London",
                "*/30 * * * *",
                "2027-10-31T00:15Z",
                "10-31 01:30+01, 10-31 02:00+00, 10-31 02:30+00",
            ),
            (
                "Europe/London",
                "30 1 * * *",
                "2027-10-31T01:10Z",
                "11-01 01:30+00, 11-02 01:30+00, 11-03 01:30+00",
            ),
            (
                "Asia/Shanghai",
                "0 18 L * *",
                "2028-01-31T10:00Z",
                "02-29 18:00+08, 03-31 18:00+08, 04-30 18:00+08",
            ),
        ];
        for (zone, pattern, after, expected) in table {
            let (zone, cron) = (TimeZone::get(zone).unwrap(), Recurrence::parse(pattern).unwrap());
            let times = cron.times_after(after.parse().unwrap(), &zone).take(3);
            let times = times.map(|it| it.to_zoned_datetime(zone.clone()));
            let times: Vec<_> =
                times.map(|it| it.strftime("%m-%d %H:%M%:::z").to_string()).collect();
            assert_eq!(times.join(", "), expected, "{pattern} after {after}");
        }
    }

    #[test]
    fn the_shortest_gap_is_found_wherever_it_lies() {
        let gap = |pattern| Recurrence::parse(pattern).unwrap().shortest_gap();
        let patterns = ["* * * * *", "*/25 * * * *", "0,55 0,23 * * *", "@daily", "0 0 30 2 *"];
        assert_eq!(patterns.map(gap), [Some(1), Some(10), Some(5), Some(1440), None]);
        assert!(Recurrence::parse("0 0 9 * * *").is_err());
    }
}
