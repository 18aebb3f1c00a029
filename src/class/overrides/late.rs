//! The late policy. It goes by the submission's own time or flag, never by the clock.

use jiff::tz::TimeZone;
use serde::Deserialize;

use super::Decisions;
use crate::intake::{Handin, Time};
use crate::util::words::counted;

const MINUTES_IN_A_DAY: u64 = 24 * 60;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Policy {
    percent_per_day: f64,
    max_percent: Option<f64>,
    due: Option<Deadline>,
    timezone: Option<String>,
    #[serde(default)]
    grace_minutes: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Deadline(Time);

impl TryFrom<String> for Deadline {
    type Error = String;

    fn try_from(text: String) -> Result<Deadline, String> {
        let time = Time::parse(&text).map(Deadline);
        time.ok_or(format!("`{text}` is not a date with a time; write it as `2026-10-04 23:59`"))
    }
}

impl Policy {
    /// The key at fault, and what is wrong with it.
    pub fn problem(&self) -> Option<(&'static str, &'static str)> {
        let is_percentage = |percent: f64| (0.0..=100.0).contains(&percent);
        if !is_percentage(self.percent_per_day) {
            Some(("percent_per_day", "this must be from 0 to 100"))
        } else if !self.max_percent.is_none_or(is_percentage) {
            Some(("max_percent", "this must be from 0 to 100"))
        } else if self.due.is_some() && self.zone().is_none() {
            Some(("timezone", "name the course's time zone, as in `timezone: America/New_York`"))
        } else {
            None
        }
    }

    fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(self.timezone.as_ref()?).ok()
    }

    pub fn has_deadline(&self) -> bool {
        self.due.is_some()
    }

    /// How many days late the hand-in was, or `None` if it has no time or flag and the staff gave
    /// none.
    pub fn days_late(&self, handin: &Handin, decisions: &Decisions) -> Option<u64> {
        let own_due = decisions.due;
        let extension = decisions.extension_days.unwrap_or(0);
        let by_time = || {
            let zone = self.zone()?;
            let due = own_due.or(self.due)?.0.in_zone(&zone)?.to_zoned_datetime(zone.clone());
            let due = due.checked_add(jiff::Span::new().days(extension)).ok()?.timestamp();
            // Whole minutes, so that 23:59:30 is in time for 23:59.
            let minutes = handin.submitted?.in_zone(&zone)?.duration_since(due).as_mins();
            let minutes = u64::try_from(minutes - i64::from(self.grace_minutes)).unwrap_or(0);
            Some(minutes.div_ceil(MINUTES_IN_A_DAY))
        };
        // The LMS's flag shows only that the work was late. That counts as one day, so any
        // extension covers it.
        let by_flag =
            || Some(u64::from(handin.is_flagged_late? && own_due.is_none() && extension == 0));
        let by_staff = decisions.days_late;
        by_staff.map(|days| days.saturating_sub(extension).into()).or_else(by_time).or_else(by_flag)
    }

    /// The percentage to take off, and why.
    pub fn penalty(&self, handin: &Handin, decisions: &Decisions) -> Option<(f64, String)> {
        let days = self.days_late(handin, decisions).filter(|&days| days > 0)?;
        let percent = (self.percent_per_day * days as f64).min(self.max_percent.unwrap_or(100.0));
        Some((percent, format!("{} late: {percent}% of the points", counted(days, "day"))))
    }
}
