//! The fast path of an event, for when the three bounds are all there is, and senders are not followed.

use super::queue::HeldEvent;
use super::{Range, Reorder, STRIDE};
use crate::transform::Outbox;

impl Reorder {
    #[inline(always)]
    pub(super) fn place(&mut self, index: usize, out: &mut Outbox) {
        let handle = self.feeding.0.plus(index);
        let entry = HeldEvent::new(handle, &self.store);
        let id = self.group_of(index);
        let group = &mut self.groups[id];
        if group.is_late(&entry, &self.store) {
            return self.send_late(id, entry, out);
        }
        if let Some(range) = self.settings.range {
            let position = range.axis.position(entry.prefix());
            if position > self.clock || group.optional.is_some() {
                return self.take_in(id, handle, &[], out);
            } else if position > group.furthest {
                (group.furthest, group.release_bound) = (position, range.axis.behind(position, range.distance));
            }
        }
        self.hold(id, entry, false);
        self.unsettled = Some(id);
    }

    /// With no `group_by`, holds the next events for as long as none is below the release bound. Such an event sorts after all
    /// that is due, so one settling for the whole stretch gives the same output. False if it held none.
    #[inline(always)]
    pub(super) fn hold_stretch(&mut self) -> bool {
        match self.settings.range {
            Some(range) if self.has_fast_path && self.has_one_group() && !self.cursor.is_done() => {
                self.senders.is_none() && self.groups[0].optional.is_none() && self.hold_within(range) > 0
            }
            _ => false,
        }
    }

    #[inline(never)]
    fn hold_within(&mut self, Range { axis, distance }: Range) -> usize {
        let (group, store) = (&mut self.groups[0], &self.store);
        let (len, footprint) = (group.len(), group.footprint());
        let room = self.settings.max_events.map_or(usize::MAX, |most| most.saturating_sub(len));
        for entry in store.entries(self.feeding.0, self.cursor.good_stretch()).take(room) {
            let position = axis.position(entry.prefix());
            if entry.prefix() <= group.last_key || position < group.release_bound || position > self.clock {
                break;
            }
            if position > group.furthest {
                (group.furthest, group.release_bound) = (position, axis.behind(position, distance));
            }
            group.queue.push(entry, store);
        }
        let held = group.len() - len;
        self.group_bytes = self.group_bytes - footprint + group.footprint();
        self.empty_groups -= usize::from(len == 0 && held > 0);
        self.cursor.pass(held);
        held
    }

    /// Settles a group that has no event from ahead of the clock, a stride at a time.
    #[inline(always)]
    pub(super) fn settle_fast(&mut self, id: u32, out: &mut Outbox) {
        let (group, store) = (&mut self.groups[id], &self.store);
        let (release_bound, footprint, mut last) = (group.release_bound, group.footprint(), None);
        let excess = self.settings.max_events.map_or(0, |most| group.len().saturating_sub(most));
        for count in 0..STRIDE - self.released.len() {
            let Some(entry) = group.queue.pop_if(|lowest| count < excess || lowest.prefix() < release_bound, store)
            else {
                self.unsettled = None;
                break;
            };
            self.released.push(entry.handle());
            last = Some(entry);
        }
        if let Some(last) = last {
            group.note_last_key(&last, store);
            self.after_release(id, footprint, out);
        }
    }
}
