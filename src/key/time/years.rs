//! Gives a year to times that are written without one, as syslog's are.

use std::io::{self, Read, Write};

use crate::event::calendar::{self, DAY_SECONDS};
use crate::event::{Event, Origin};
use crate::now::{Nanos, SECOND};
use crate::state::{Get, Put};

const DAY: Nanos = DAY_SECONDS as Nanos * SECOND;

/// The time last dated in each input. Events must be dated in their order, so this cannot run ahead on other threads.
#[derive(Debug, Default)]
pub(crate) struct Years {
    previous: Vec<Option<Nanos>>,
}

impl Years {
    #[inline]
    pub fn dating<'a>(&'a mut self, event: &'a Event<'a>, wall: Nanos) -> Dating<'a> {
        Dating { years: self, event, wall }
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_len(self.previous.len())?;
        self.previous.iter().try_for_each(|time| out.put_option(*time))
    }

    pub fn load(input: &mut dyn Read) -> io::Result<Years> {
        let previous = (0..input.get_index(Origin::MAX_FILES + 1)?).map(|_| input.get_option());
        Ok(Years { previous: previous.collect::<io::Result<_>>()? })
    }

    pub fn was_used(&self) -> bool {
        !self.previous.is_empty()
    }
}

pub(crate) struct Dating<'a> {
    years: &'a mut Years,
    event: &'a Event<'a>,
    wall: Nanos,
}

impl Dating<'_> {
    pub fn choose(self, in_year: impl FnMut(i16) -> Option<Nanos>) -> Option<Nanos> {
        let (all, file) = (&mut self.years.previous, self.event.origin.file());
        all.resize(all.len().max(file + 1), None);
        let latest = self.event.file().and_then(|file| file.modified).unwrap_or(self.wall) + DAY;
        all[file] = Some(choose_year(all[file], latest, in_year)?);
        all[file]
    }
}

/// Picks among the instants that `in_year` gives: the nearest to the event before, else the latest that can have happened.
pub(crate) fn choose_year(
    previous: Option<Nanos>,
    latest: Nanos,
    mut in_year: impl FnMut(i16) -> Option<Nanos>,
) -> Option<Nanos> {
    let year = calendar::date(previous.unwrap_or(latest)).0.clamp(0, 10_000) as i16;
    match previous {
        Some(previous) => {
            let distance = |time: &Nanos| (time - previous).abs();
            let is_surely_nearest = |time: &Nanos| distance(time) < 180 * DAY;
            in_year(year)
                .filter(is_surely_nearest)
                .or_else(|| (year - 4..=year + 4).filter_map(in_year).min_by_key(distance))
        }
        // 29 February can be eight years away.
        None => (year - 8..=year + 1).rev().filter_map(in_year).find(|time| *time <= latest),
    }
}
