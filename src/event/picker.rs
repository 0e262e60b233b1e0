//! Picks the fields of a batch, a stride of events at a time.

use std::ops::Range;

use fearless_simd::Level;

use super::json::{Index, Layout};
use super::{BLOCK_SIZE, Batch, Event, Field, JSON, Problem, Selector};

/// Fewer events than this are not worth learning a layout from.
const FEW: usize = 8;
/// A layout can take many times the memory of its event, and few that are longer than this share a batch.
const LONGEST_EXAMPLE: usize = BLOCK_SIZE / FEW;

/// A layout is given up once this many events have not fitted, if they are over one in [`FEW`].
const MANY_MISFITS: usize = 12;
/// The index is given up once it has refused this many strides more than it has taken.
const MANY_REFUSALS: isize = 2;

/// Gives what [`super::Event::pick`] would for each event, and faster. JSON is tried against a layout while the events are alike,
/// and then against the index. What neither accepts is read the plain way.
pub(crate) struct Picker<'a, 's> {
    batch: &'a Batch,
    selector: &'s Selector,
    layout: Option<Layout<'s>>,
    misfits: usize,
    index: Option<Index<'s>>,
    refusals: isize,
    /// Strides start short, so that few events are read the plain way before the layout is right.
    next_len: usize,
    stride: Range<usize>,
    /// A row for each event of the stride. That of a bad event is all missing.
    fields: Vec<Field<'a>>,
    /// The bad events of the stride, last first.
    problems: Vec<(usize, Problem)>,
}

impl<'a, 's> Picker<'a, 's> {
    pub fn new(batch: &'a Batch, selector: &'s Selector, level: Level) -> Picker<'a, 's> {
        let layout = Layout::new(selector, level).filter(|_| batch.len() >= FEW);
        let index = Index::new(selector, level).filter(|_| batch.len() >= FEW);
        let (misfits, refusals, fields, problems) = Default::default();
        Picker { batch, selector, layout, misfits, index, refusals, next_len: 1, stride: 0..0, fields, problems }
    }

    /// Picks the next stride, and gives the indexes of its events.
    pub fn advance(&mut self) -> Option<Range<usize>> {
        self.stride = self.stride.end..self.batch.len().min(self.stride.end + self.next_len);
        let spans = Some(&self.batch.spans[self.stride.clone()]).filter(|spans| !spans.is_empty())?;
        let row_len = self.selector.paths.len();
        self.problems.clear();
        self.fields.clear();
        self.fields.resize_with(spans.len() * row_len, Field::default);
        let fitting = match (&mut self.layout, &mut self.index) {
            (Some(layout), _) => layout.follow(&self.batch.data, spans, &mut self.fields),
            (None, Some(index)) if self.refusals < MANY_REFUSALS => {
                let is_valid = index.pick(&self.batch.data, spans, &mut self.fields);
                self.refusals += if is_valid { -1 } else { 1 };
                if is_valid { u64::MAX } else { 0 }
            }
            (None, _) => 0,
        };
        let (mut left, mut example) = (!fitting & u64::MAX >> (Layout::MOST_EVENTS - spans.len()), None);
        self.misfits += left.count_ones() as usize;
        while left != 0 {
            let at = left.trailing_zeros() as usize;
            let (event, row) = (self.batch.event(self.stride.start + at), &mut self.fields[at * row_len..][..row_len]);
            match event.pick(self.selector, row) {
                Ok(()) if event.origin.encoding() == JSON => example = Some(event.bytes),
                Ok(()) => {}
                Err(problem) => {
                    row.fill_with(Field::default);
                    self.problems.push((self.stride.start + at, problem));
                }
            }
            left &= left - 1;
        }
        self.problems.reverse();
        self.adapt(example, 2 * (fitting.count_ones() as usize) < spans.len());
        Some(self.stride.clone())
    }

    /// `example` is a valid event that did not fit. A few odd events do not unseat a layout.
    fn adapt(&mut self, example: Option<&[u8]>, most_missed: bool) {
        if self.index.is_some() && self.misfits >= MANY_MISFITS.max(self.stride.end / FEW) {
            (self.layout, self.next_len) = (None, Layout::MOST_EVENTS);
        }
        if let (Some(layout), Some(example)) = (&mut self.layout, example)
            && example.len() <= LONGEST_EXAMPLE
            && self.stride.end < self.batch.len()
        {
            if layout.loosen(example) {
                return;
            } else if most_missed {
                layout.learn(example);
            }
        }
        self.next_len = Layout::MOST_EVENTS.min(2 * self.next_len);
    }

    #[inline(always)]
    pub fn event(&self, index: usize) -> Event<'a> {
        self.batch.event(index)
    }

    /// The fields of an event of the stride.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &[Field<'a>] {
        let row_len = self.selector.paths.len();
        &self.fields[(index - self.stride.start) * row_len..][..row_len]
    }

    /// One slot of each event of the stride.
    #[inline(always)]
    pub fn column(&self, slot: usize) -> impl Iterator<Item = &Field<'a>> {
        self.fields.chunks_exact(self.selector.paths.len().max(1)).map(move |row| &row[slot])
    }

    /// What is wrong with an event of the stride. Bad events must be asked for in order.
    #[inline(always)]
    pub fn check(&mut self, index: usize) -> Result<(), Problem> {
        self.problems.pop_if(|(at, _)| *at == index).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}
