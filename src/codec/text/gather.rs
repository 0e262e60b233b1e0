//! Gathers lines into entries. A line that opens none belongs to its writer's last entry, or else to that of the line above.

use std::ops::Range;

use foldhash::HashMap;

use super::entry::without_return;
use super::layout::Opening;
use super::writers::{Writer, Writers};
use crate::codec::lines::each_line;

/// Where the lines of one entry lie in their block.
pub(super) struct EntryLines {
    pub text: Range<usize>,
    /// Its further lines, where those of others lie between.
    pub more: Vec<Range<usize>>,
    pub line: u64,
    pub writer: Writer,
    /// Nothing is known of the lines above a writer's first entry.
    pub opening: Opening,
}

impl EntryLines {
    pub fn end(&self) -> usize {
        self.more.last().unwrap_or(&self.text).end
    }

    #[inline]
    fn extend(&mut self, line: Range<usize>) {
        match self.more.last_mut().unwrap_or(&mut self.text) {
            last if last.end + 1 == line.start => last.end = line.end,
            _ => self.more.push(line),
        }
    }
}

/// The entries of whole lines, and the first line that looks like one and is not.
pub(super) fn gather<'a>(
    data: &'a [u8],
    first_line: u64,
    writers: &Writers,
) -> (Vec<EntryLines>, Option<(u64, &'a [u8])>) {
    let (mut entries, mut doubted) = (Vec::<EntryLines>::with_capacity(data.len() / 96), None);
    let (mut above, mut last_of) = (None, HashMap::<Writer, usize>::default());
    for (number, (start, written)) in (first_line..).zip(each_line(data)) {
        let (line, text) = (without_return(written), start..start + written.len());
        let (writer, opening) = writers.read(line);
        let own = if writer == Writer::NAMELESS { above } else { last_of.get(&writer).copied() };
        above = match (opening, own.and_then(|at| entries.get_mut(at))) {
            (Some(opening), Some(entry)) if entry.opening.is_partial && entry.writer == writer => {
                entry.opening.is_partial = opening.is_partial;
                entry.extend(text);
                own
            }
            (None, Some(entry)) => {
                entry.extend(text);
                if doubted.is_none() && writers.doubts(line, entry.opening.stamp) {
                    doubted = Some((number, line));
                }
                own
            }
            (None, None) if line.trim_ascii().is_empty() => None,
            (opening, _) => {
                last_of.extend((writer != Writer::NAMELESS).then_some((writer, entries.len())));
                entries.push(EntryLines {
                    text,
                    more: Vec::new(),
                    line: number,
                    writer,
                    opening: opening.unwrap_or_default(),
                });
                Some(entries.len() - 1)
            }
        };
    }
    (entries, doubted)
}

/// Where woven lines can be parted without tearing an entry, or a run of ties that is to be reversed. The last `margin` entries are
/// left out, since more of their lines may come. Also gives where the last entry starts.
pub(super) fn seams(data: &[u8], writers: &Writers, margin: usize) -> (Option<usize>, Option<usize>) {
    let (entries, mut reach, mut seam) = (gather(data, 0, writers).0, 0, None);
    for pair in entries[..entries.len().saturating_sub(margin)].windows(2) {
        let [before, next] = [&pair[0], &pair[1]];
        reach = if before.opening.is_partial { usize::MAX } else { reach.max(before.end()) };
        let is_tie = writers.is_newest_first && before.opening.stamp == next.opening.stamp;
        seam = Some(next.text.start).filter(|start| reach < *start && !is_tie).or(seam);
    }
    (seam, entries.iter().skip(1).last().map(|last| last.text.start))
}
