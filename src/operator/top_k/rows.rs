//! Turns the totals of closed windows into rows, and enters those in the ranking.

use std::cell::OnceCell;

use super::Totalling;
use super::best::Best;
use super::panes::{Panes, RunRecord, Summary, SummaryItem};
use super::totals::{Function, Totals};
use crate::error::Result;
use crate::event::cell::Decimal;
use crate::event::{Batch, Context, Event, Origin, Placement, RECORD, json, record};
use crate::key::group;
use crate::operator::FieldReader;
use crate::spill::{Merge, window_of};
use crate::time::{Nanos, Years};
use crate::transform::{BatchCursor, Extract, Outbox};

/// Rows are made this many at a time, at most.
const BATCH_ROWS: usize = 256;

pub(super) struct Rows {
    settings: Totalling,
    reader: FieldReader,
    /// A row has a cell's text, but its keys read that as they would the cell.
    reader_of_cells: OnceCell<FieldReader>,
    is_windowed: bool,
}

impl Rows {
    pub fn new(settings: &Totalling, is_windowed: bool) -> Rows {
        Rows {
            settings: settings.clone(),
            reader: FieldReader::new(&settings.row_fields),
            reader_of_cells: OnceCell::new(),
            is_windowed,
        }
    }

    fn reader(&self, last_batch: &Batch) -> &FieldReader {
        let mut encodings = last_batch.contexts.all().iter().filter_map(Context::encoding);
        let Some(encoding) = encodings.find(|encoding| encoding.has_cells()) else {
            return self.reader_of_cells.get().unwrap_or(&self.reader);
        };
        self.reader_of_cells.get_or_init(|| {
            let mut fields = self.settings.row_fields.clone();
            for key in &mut fields.keys {
                let Some(path) = key.path().filter(|path| self.settings.paths.contains(path)) else { continue };
                key.cell =
                    Some(encoding.column(path).map_or((Decimal::Point, None), |(mark, content)| (mark, Some(content))));
            }
            FieldReader::new(&fields)
        })
    }

    pub fn functions(&self) -> Vec<Function> {
        self.settings
            .aggregates
            .iter()
            .map(|aggregate| aggregate.function)
            .filter(|function| *function != Function::Count)
            .collect()
    }

    /// Ranks the next few rows of `merge`, each in the instant before its window's end. False if there were none.
    pub fn rank_some(
        &self,
        merge: &mut Merge,
        ranking: &mut Panes<Best>,
        last_batch: &Batch,
        wall: Nanos,
        out: &mut Outbox,
    ) -> Result<bool> {
        let (mut batch, mut places, functions) = (Batch::new(), Vec::new(), self.functions());
        let (mut row_id, mut scratch) = (Vec::new(), Default::default());
        while let Some(first) = RunRecord::peek(merge).filter(|_| batch.len() < BATCH_ROWS && !batch.is_full()) {
            let name_len = first.name().len();
            first.ranking.clone_into(&mut row_id);
            let mut totals = Totals::default();
            while let Some(part) = RunRecord::peek(merge).filter(|part| part.ranking == row_id) {
                totals.add(part.entry, &functions);
                merge.advance()?;
            }
            let end = window_of(&row_id);
            batch.push(self.row(&row_id[row_id.len() - name_len..], &totals, end, &mut scratch));
            places.push((end - 1, totals.first));
        }
        let mut extracted = self.reader(last_batch).extract(&batch, wall, &mut Years::default());
        let mut cursor = BatchCursor::new(batch.len(), &mut extracted);
        while let Some((index, skip)) = cursor.next() {
            let ((pane, arrival), event) = (places[index], batch.event(index));
            match skip {
                Some(skip) => out.skip(event, skip)?,
                None => {
                    let entry = SummaryItem { key: extracted.keys.get(index), arrival, event };
                    ranking.update(pane, extracted.groups.get(index), |best, cut| best.add(entry, cut));
                    ranking.keep_within_budget(&mut out.counts)?;
                }
            }
        }
        Ok(!batch.is_empty())
    }

    fn row<'r>(
        &self,
        mut name: &[u8],
        totals: &Totals,
        end: Nanos,
        [row, value, next]: &'r mut [Vec<u8>; 3],
    ) -> Event<'r> {
        b"{}"[..].clone_into(row);
        for path in &self.settings.paths {
            value.clear();
            next.clear();
            name = group::read_json(name, value);
            json::set(row, &path.segments, value, Placement::InPlace, next);
            std::mem::swap(row, next);
        }
        row.pop();
        totals.write_members(&self.settings.aggregates, row);
        if self.settings.paths.is_empty() {
            // No member stands before the first comma.
            row.remove(1);
        }
        row.push(b'}');
        next.clear();
        record::Record { time: self.is_windowed.then_some(end), value: row, ..Default::default() }.write(None, next);
        Event { bytes: next, origin: Origin::new(RECORD, 0), context: None }
    }
}
