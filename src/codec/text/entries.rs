//! Finds where the entries of a plain log start.

use std::mem::{replace, take};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use memchr::{memchr, memrchr_iter};

use super::cut::{Block, Memory};
use super::entry::{Trailer, first_line, without_return};
use super::gather::seams;
use super::layout::{Layout, SAMPLE};
use super::writers::Writers;
use super::years::{DateKeeper, latest};
use super::{TextDecoder, View, advice};
use crate::codec::Terms;
use crate::codec::framer::{Frame, Framer, Place};
use crate::codec::lines::{LineRead, LineReader, each_line};
use crate::error::{Error, Result};
use crate::time::RateLimit;

/// How long the last entry of a live stream waits for more of its lines.
const CONTINUATION_WAIT: Duration = Duration::from_millis(100);

/// A layout is learnt from fewer lines if they are this long.
const MOST_SAMPLED: usize = 8 << 20;

/// In a woven log, a seam is sought in so many of the last bytes, and so many entries before their end.
const SEAM_REACH: usize = 32 << 10;
const SEAM_MARGIN: usize = 64;
/// Past this, it is parted before its last entry, seam or no seam.
const MOST_UNPARTED: usize = 1 << 20;

pub(super) struct Entries {
    lines: LineReader,
    place: Place,
    decoder: Arc<TextDecoder>,
    writers: Arc<Writers>,
    view: Option<View>,
    /// The lines so far, until the layout has been learnt from them.
    sample: Option<Vec<u8>>,
    sampled_since: Option<Instant>,
    is_prompt: bool,
    /// The last entry, which may go on.
    held: Vec<u8>,
    first_line: u64,
    /// How much of `held` has left already: its first line, if the stream went quiet after it.
    resumed: usize,
    /// Lines are dropped until an entry starts, after one that was too large.
    is_skipping: bool,
    /// What the last block will hand to the next, once it has been cut.
    memory: mpsc::Receiver<Box<Memory>>,
    /// The last read, if it was made for the sample and has not been dealt with.
    waiting: Option<LineRead>,
    untimed: RateLimit,
}

impl Entries {
    /// Unless its events are wanted at once, it reads on until it has learnt the layout.
    pub fn open(
        lines: LineReader,
        is_prompt: bool,
        place: Place,
        layout: Layout,
        view: Option<View>,
        decoder: Arc<TextDecoder>,
    ) -> Result<Entries> {
        let mut entries = Entries {
            lines,
            place,
            decoder,
            writers: Arc::new(Writers::new(layout)),
            view,
            sample: Some(Vec::new()),
            sampled_since: None,
            is_prompt,
            held: Vec::new(),
            first_line: 1,
            resumed: 0,
            is_skipping: false,
            memory: mpsc::channel().1,
            waiting: None,
            untimed: RateLimit::new(1, Duration::from_secs(3600)),
        };
        while !is_prompt && entries.sample.is_some() && entries.waiting.is_none() {
            let read = entries.lines.read_onto(&mut entries.held)?;
            entries.take_in(&read, entries.sample.as_ref().map_or(0, Vec::len))?;
            entries.waiting = Some(read).filter(|read| entries.sample.is_none() || !matches!(read, LineRead::Lines(_)));
        }
        Ok(entries)
    }

    /// Adds the lines from `new` on to the sample, and learns from that once it is complete.
    fn take_in(&mut self, read: &LineRead, new: usize) -> Result<()> {
        let Some(sample) = &mut self.sample else {
            self.meet_writers(new);
            return Ok(());
        };
        sample.extend_from_slice(&self.held[new..]);
        match read {
            LineRead::Lines(_) if self.lines.next_line <= SAMPLE as u64 && sample.len() < MOST_SAMPLED => {
                let is_due =
                    self.is_prompt && self.sampled_since.get_or_insert_with(Instant::now).elapsed() > CONTINUATION_WAIT;
                if is_due { self.learn().or(Ok(())) } else { Ok(()) }
            }
            LineRead::Oversized(_) => self.learn().or(Ok(())),
            LineRead::Lines(_) | LineRead::End => self.learn(),
        }
    }

    /// After a failure it can be tried again, with more lines.
    fn learn(&mut self) -> Result<()> {
        let Some(sample) = self.sample.as_ref().filter(|sample| !sample.trim_ascii().is_empty()) else { return Ok(()) };
        let lines: Vec<&[u8]> = each_line(sample).take(SAMPLE).map(|(_, line)| without_return(line)).collect();
        let (place, mut writers) = (&self.place, (*self.writers).clone());
        let last_lines =
            || place.inputs.excerpts.as_ref().and_then(|all| all.tail(place.file.number)).unwrap_or_default();
        if let Err(lack) = writers.learn(&lines, last_lines, latest(place)) {
            let refusal = advice::refusal(&lack, &lines, writers.whole.pattern.is_some());
            return Err(Error::Failed(format!("{}: {refusal}", place.file.name)));
        }
        if let Some(rival) = &writers.whole.rival {
            let fix = r#"to take another, name it as in --pattern '"NAME": *"?(?<timestamp>[^",}]+)'"#;
            tracing::warn!("{}: the lines have several times; {rival}; {fix}", place.file.name);
        }
        self.view.iter().for_each(|view| view.timeline.check_levels(&lines, &place.file.name));
        let dates = DateKeeper::new(&lines, last_lines, &writers, place, &self.decoder.neighbours);
        let (first, memory) = mpsc::channel();
        first.send(Box::new(Memory::new(dates))).ok();
        self.decoder.timed_inputs.fetch_add(1, Relaxed);
        (self.writers, self.sample, self.memory) = (Arc::new(writers), None, memory);
        self.meet_writers(0);
        Ok(())
    }

    /// Learns the layouts of writers that first show one in the lines from `new` on.
    fn meet_writers(&mut self, new: usize) {
        if self.writers.are_woven {
            let lines = each_line(self.held.get(new..).unwrap_or_default()).map(|(_, line)| without_return(line));
            let newcomers = self.writers.newcomers(lines, latest(&self.place));
            if !newcomers.is_empty() {
                Arc::make_mut(&mut self.writers).welcome(newcomers);
            }
        }
    }

    /// Whether the line at `start` of what is held starts an entry.
    fn starts_entry(&self, start: usize) -> bool {
        self.writers.opening(first_line(&self.held[start..])).is_some()
    }

    /// Sends what is held, and holds `rest` instead, which ends with the last line that was read.
    fn release(&mut self, rest: Vec<u8>) -> Frame {
        let rest_line = self.lines.next_line - each_line(&rest).count() as u64;
        let (after, next) = mpsc::channel();
        let block = Block {
            data: replace(&mut self.held, rest),
            first_line: replace(&mut self.first_line, rest_line),
            is_resumed: take(&mut self.resumed) > 0,
            place: self.place.clone(),
            writers: self.writers.clone(),
            view: self.view.clone(),
            before: replace(&mut self.memory, next),
            after,
        };
        Frame::events(block.data.len(), move || block.cut())
    }

    fn release_before(&mut self, start: usize) -> Frame {
        let mut rest = self.place.inputs.blocks.take();
        rest.extend(self.held.drain(start..));
        self.release(rest)
    }

    /// Lines that come after all will be an event of their own, with the time and fields of this entry.
    fn release_early(&mut self) -> Frame {
        let has_head = self.starts_entry(0) && !self.needs_seams();
        let head_len = each_line(&self.held).next().filter(|_| has_head).map_or(0, |(_, line)| line.len() + 1);
        let frame = self.release(self.held[..head_len].to_vec());
        self.resumed = head_len;
        frame
    }

    fn needs_seams(&self) -> bool {
        self.writers.are_woven || (self.writers.is_newest_first && self.view.is_some() && !self.is_prompt)
    }

    /// Where the entries start that may not be whole yet. In most logs that is the last, among the lines from `new` on.
    fn last_start(&self, new: usize) -> Option<usize> {
        if self.needs_seams() {
            let near = self.held.len().checked_sub(SEAM_REACH);
            let from = near.map_or(Some(0), |near| Some(near + memchr(b'\n', &self.held[near..])? + 1))?;
            let (margin, most) = if self.is_prompt { (0, SEAM_REACH) } else { (SEAM_MARGIN, MOST_UNPARTED) };
            let (seam, last) = seams(&self.held[from..], &self.writers, margin);
            if let Some(start) = seam.or(last.filter(|_| self.held.len() > most)) {
                return Some(from + start);
            } else if self.held.len() <= most {
                return None;
            }
        }
        let ends = memrchr_iter(b'\n', &self.held[new..]).skip(1);
        let mut starts = ends.map(|end| new + end + 1).chain([new]);
        starts.find(|start| self.starts_entry(*start))
    }

    fn skip_to_next_entry(&mut self) {
        let start = each_line(&self.held).map(|(start, _)| start).find(|start| self.starts_entry(*start));
        self.held.drain(..start.unwrap_or(self.held.len()));
        self.first_line = self.lines.next_line - each_line(&self.held).count() as u64;
        self.is_skipping = start.is_none();
    }
}

impl Framer for Entries {
    fn read(&mut self) -> Result<Option<Frame>> {
        loop {
            let (has_news, mut new) = (self.held.len() > self.resumed, self.held.len());
            let was_learning = self.sample.is_some() || self.waiting.is_some();
            if !was_learning && self.held.len() - self.resumed > self.lines.max_line + 2 {
                (self.held, self.resumed, self.is_skipping) = (Vec::new(), 0, true);
                return Ok(Some(Frame::Oversized(self.first_line)));
            } else if self.is_skipping && !self.held.is_empty() {
                return Ok(Some(self.release(Vec::new())));
            } else if has_news && self.is_prompt && self.lines.stays_quiet(CONTINUATION_WAIT) {
                // Lines with no time so far are passed on, but a timeline has no place for them.
                match self.learn() {
                    Err(error) if self.view.is_some() => {
                        self.untimed.warn(|| format!("{error}; it is left out until it has one"))
                    }
                    _ if was_learning && let Some(start @ 1..) = self.last_start(0) => {
                        return Ok(Some(self.release_before(start)));
                    }
                    _ => return Ok(Some(self.release_early())),
                }
            }
            let read = self.waiting.take().map_or_else(|| self.lines.read_onto(&mut self.held), Ok)?;
            self.take_in(&read, new)?;
            match read {
                LineRead::Lines(_) if self.sample.is_some() => continue,
                LineRead::Lines(_) if was_learning => new = 0,
                LineRead::Lines(_) => {}
                LineRead::Oversized(line) => {
                    self.is_skipping = true;
                    return Ok(Some(Frame::Oversized(line)));
                }
                LineRead::End => return Ok(has_news.then(|| self.release(Vec::new()))),
            }
            if self.is_skipping {
                self.skip_to_next_entry();
            }
            if let Some(start @ 1..) = self.last_start(new) {
                return Ok(Some(self.release_before(start)));
            }
        }
    }

    fn shrink(&mut self) {
        self.place.inputs.blocks.shrink(&mut self.held);
        self.lines.shrink();
    }

    fn terms(&self) -> Terms {
        Terms {
            event: "entry",
            check: "check that pattern, if any, matches the first line of each entry",
            trailer: Trailer::LEN,
        }
    }
}
