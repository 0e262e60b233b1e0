//! Senders as bytes, in a snapshot.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::sender::Sender;
use super::{ALL, Holds, Senders};
use crate::event::binary::{Get, Put};
use crate::time::{Nanos, Now};

impl Senders {
    /// `number` gives the number that a group has in the snapshot. No request may be open.
    pub fn save(&self, number: impl Fn(u32) -> usize, out: &mut dyn Write) -> io::Result<()> {
        out.put_i128(self.now.wall)?;
        out.put_duration(self.now.waited)?;
        out.put_u64(self.leavers)?;
        out.put_len(self.table.len())?;
        self.table.ids().try_for_each(|id| {
            let scope = self.table[id].scope;
            out.put_len(if scope == ALL { 0 } else { number(scope) + 1 })?;
            out.put_bytes(self.name(id))?;
            self.table[id].sender.save(out)
        })
    }

    /// Reads what [`Senders::save`] wrote when there were so many `groups`. With no `senders` to take it, it is skipped.
    pub fn load(mut senders: Option<&mut Senders>, groups: usize, input: &mut dyn Read) -> io::Result<()> {
        let (now, leavers) = (Now { wall: input.get_time()?, waited: input.get_duration()? }, input.get_count()?);
        if let Some(senders) = &mut senders {
            (senders.now, senders.leavers) = (now, leavers);
        }
        for _ in 0..input.get_u64()? {
            let scope = input.get_index(groups + 1)?.checked_sub(1).map_or(ALL, |group| group as u32);
            let (name, sender) = (input.get_bytes()?, Sender::load(input)?);
            if let Some(senders) = &mut senders {
                let id = senders.find_or_add(scope, &name);
                senders.table[id].sender = sender;
                senders.file(id);
            }
        }
        Ok(())
    }

    /// Takes in a source of `watermark_by` as snapshots of formats 1 and 2 have it.
    pub fn load_source(&mut self, group: u32, name: &[u8], position: Nanos, heard: Duration) {
        let id = self.find_or_add(group, name);
        let sender = &mut self.table[id].sender;
        (sender.furthest, sender.requests, sender.heard) = (position, 1, Now { wall: position, waited: heard });
        self.file(id);
    }

    /// Reads how a backlog stood in a snapshot of format 2, which knew no senders. What it held is held for the unmet.
    pub fn load_backlog(senders: Option<&mut Senders>, input: &mut dyn Read) -> io::Result<()> {
        const PART_BYTES: u64 = 4 * 16;
        const REAR_BYTES: u64 = 5 * 16;
        let holds = Holds::load(input)?;
        let parts = input.get_index(17)? as u64;
        io::copy(&mut input.take(parts * PART_BYTES), &mut io::sink())?;
        let rear = u64::from(input.get_flag()?);
        io::copy(&mut input.take(rear * REAR_BYTES), &mut io::sink())?;
        if let Some(senders) = senders {
            holds.iter().for_each(|(time, until)| senders.hold_for_unmet(time, until));
        }
        Ok(())
    }
}
