//! What an operation declares where the application starts it by itself.

use chrono::DateTime;
use croner::parser::{CronParser, FixedTimeRule};

use super::{
    Registry,
    operation::Operation,
    role::{Reach, Role},
    rule::{Action, Rule},
};
use crate::schema::{Timestamp, holds_secret};

#[derive(Clone, Debug)]
pub struct Automation {
    /// The name of the service identity that its runs have.
    pub identity: &'static str,
    pub roles: Vec<Role>,
    /// Who may see its results and files, beside the admins.
    pub share: Option<Rule>,
    pub trigger: Option<OnWrite>,
    pub schedule: Option<Schedule>,
}

#[derive(Clone, Debug)]
pub struct OnWrite {
    pub entity: &'static str,
    pub actions: &'static [Action],
    pub when: Option<Rule>,
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub cron: &'static str,
    pub zone: &'static str,
}

impl Schedule {
    /// A time of day that the clocks skip is due when they have, and one that they repeat is due the first time.
    pub fn next_after(&self, time: Timestamp) -> Result<Timestamp, String> {
        let zone = jiff::tz::TimeZone::get(self.zone)
            .map_err(|_| format!("`{}` is no zone such as Europe/Oslo", self.zone))?;
        let next = || {
            let cron =
                CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(self.cron).ok()?;
            let start = jiff::Timestamp::from_second(time.timestamp()).ok()?.to_zoned_datetime(zone);
            DateTime::from_timestamp(cron.find_next_occurrence(&start, false).ok()?.timestamp().as_second(), 0)
        };
        next().ok_or_else(|| format!("`{}` is never due again", self.cron))
    }
}

impl Automation {
    /// With one, each run belongs to a tenant, and has the role there.
    pub fn tenant_role(&self) -> Option<&'static str> {
        self.roles.iter().find(|role| role.reach != Reach::Global).map(|role| role.name)
    }

    pub(super) fn mistakes(&self, registry: &Registry, operation: &Operation) -> Vec<String> {
        let mut mistakes =
            Vec::from_iter(self.schedule.and_then(|schedule| schedule.next_after(chrono::Utc::now()).err()));
        if self.roles.iter().filter(|role| role.reach != Reach::Global).count() > 1 {
            mistakes.push("a tenant role includes those below it, so name only the highest".into());
        }
        if holds_secret(&operation.input) {
            mistakes.push("its input cannot have a `Secret`; give it the id of the record that has one".into());
        }
        mistakes.extend(self.trigger.as_ref().and_then(|OnWrite { entity: name, .. }| {
            match (registry.entity(name).map(|entity| entity.tenant.is_some()), self.tenant_role()) {
                (None, _) => Some(format!("`{name}` is not part of this application")),
                (Some(true), None) => Some(format!("each `{name}` is in a tenant, so give it a tenant role")),
                (Some(false), Some(role)) => Some(format!("`{role}` holds in a tenant, and a `{name}` is in none")),
                _ => None,
            }
        }));
        mistakes
    }
}

#[test]
fn a_time_of_day_is_due_once_when_the_clocks_change() {
    let times = |cron, from: &str| {
        let next = |time: &Timestamp| Schedule { cron, zone: "Europe/Oslo" }.next_after(*time).ok();
        let all = std::iter::successors(from.parse().ok(), next).skip(1).take(3);
        all.map(|time| time.format("%d %H:%M").to_string()).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(times("30 2 * * *", "2027-03-27T00:00:00Z"), "27 01:30, 28 01:00, 29 00:30");
    assert_eq!(times("30 2 * * *", "2027-10-30T00:00:00Z"), "30 00:30, 31 00:30, 01 01:30");
    assert_eq!(times("30 2,14 * * *", "2027-10-31T00:00:00Z"), "31 00:30, 31 13:30, 01 01:30");
    assert_eq!(times("0 * * * *", "2027-10-30T23:30:00Z"), "31 00:00, 31 01:00, 31 02:00");
    assert_eq!(times("0 0 30 2 *", "2027-01-01T00:00:00Z"), "");
}
