//! Sets the clock that leases, claims and retries go by: `TIMER_MS` in SQL.
//!
//! It starts out equal to the database's wall clock, and then runs on each process's monotonic
//! clock, so a jump of the wall clock does not move it. Processes agree on it through one row,
//! which holds a recent reading of both clocks. It never goes back.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

use super::{Sql, Store, millis};

/// A reading that is further off than this is replaced at once.
const TOLERANCE_MS: i64 = 1_000;
/// How often the stored reading is refreshed. It bounds how late timers are if the wall clock goes
/// back while no process runs.
pub const MAX_READING_AGE: Duration = Duration::from_secs(30);

impl Store {
    /// The timer's time, for measuring a span that outlasts a worker. It is not for display.
    pub fn timer_now(&self) -> Timestamp {
        Timestamp::from_millisecond(self.timer.now()).unwrap_or_default()
    }

    /// Sets the timer from the stored reading and its age, which only the wall clock can tell.
    pub async fn start_timer(&self) -> anyhow::Result<()> {
        let (timer_ms, age_ms) = self.read_timer().await?;
        self.timer.advance_to(timer_ms + age_ms.max(0));
        // No living process leaves a reading this old, unless the wall clock has just jumped.
        // Then the holders need time to catch up with this timer, and to renew. A new store has 0.
        if timer_ms > 0 && age_ms > millis(MAX_READING_AGE + self.lease / 2) {
            self.suspend_takeovers_for(self.lease);
        }
        Ok(())
    }

    /// Catches up with the other processes, and replaces a reading that is wrong or over `max_age`.
    pub async fn sync_timer(&self, max_age: Duration) -> anyhow::Result<()> {
        let (timer_ms, age_ms) = self.read_timer().await?;
        // A living holder's lease always has more than this left.
        let margin = self.lease_ms() / 2;
        let trusted_age = if (0..margin).contains(&age_ms) { age_ms } else { 0 };
        if self.timer.advance_to(timer_ms + trusted_age) > margin {
            self.suspend_takeovers();
        }
        let is_wrong = (self.timer.now() - timer_ms - age_ms).abs() > TOLERANCE_MS;
        if is_wrong || age_ms >= millis(max_age) {
            self.write_timer().await?;
        }
        Ok(())
    }

    pub async fn write_timer(&self) -> anyhow::Result<()> {
        let update = Sql::write(
            "UPDATE timer SET timer_ms = TIMER_MS, wall_ms = NOW_MS WHERE timer_ms <= TIMER_MS",
        );
        update.run(self.on_renewal_pool()).await.map(drop)
    }

    /// The stored reading, and its age by the wall clock, which may have jumped since.
    async fn read_timer(&self) -> anyhow::Result<(i64, i64)> {
        let select = Sql::read("SELECT timer_ms, NOW_MS - wall_ms AS age_ms FROM timer");
        let row =
            select.row(self.on_renewal_pool()).await?.context("the table `timer` has no row")?;
        Ok((row.int("timer_ms")?, row.int("age_ms")?))
    }
}
