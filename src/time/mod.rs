//! Time: the clocks that a transform is given, the calendar, and the one grammar that reads times from text.

pub(crate) mod calendar;
mod epoch;
mod format;
pub(crate) mod grammar;
mod iso;
mod now;
mod rate_limit;
mod reader;
mod stamp;
#[cfg(test)]
mod tests;
mod years;
pub(crate) mod zone;

pub(crate) use epoch::{Unit, epoch_in_line};
pub(crate) use format::{TimeFormat, formats_for};
pub(crate) use grammar::{DateOrder, Moment, Spelling, time_of_day};
pub(crate) use iso::LastDate;
pub use now::Now;
pub(crate) use now::{DAY, Nanos, SECOND, duration, nanos, since_epoch, spell, wall_clock};
pub(crate) use rate_limit::RateLimit;
pub(crate) use reader::TimeReader;
pub(crate) use stamp::Stamp;
pub(crate) use years::{Dating, STEP_BACK, Years, choose_year};
pub(crate) use zone::Zone;
