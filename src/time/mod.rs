//! Time: the clocks that a transform is given, the calendar, and the reading of times from text.

pub(crate) mod calendar;
mod epoch;
mod iso;
mod moment;
mod now;
mod rate_limit;
mod reader;
pub(crate) mod stamp;
#[cfg(test)]
mod tests;
mod years;

pub(crate) use epoch::Unit;
pub(crate) use iso::LastDate;
pub(crate) use moment::{DateOrder, Moment, outer_parts, time_of_day};
pub use now::Now;
pub(crate) use now::{Nanos, SECOND, duration, nanos, since_epoch, spell, wall_clock};
pub(crate) use rate_limit::RateLimit;
pub(crate) use reader::{TimeReader, check_format};
pub(crate) use years::{Dating, Years, choose_year};
