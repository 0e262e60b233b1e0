//! Chooses the file for each piece of a run.
//!
//! A merge reads all its runs side by side, so a file of whole runs would be needed to the end. A file holds one band of
//! keys from every run instead, and goes once the merge has passed that band. The output then takes over its place on the
//! disk and in the page cache. Punching holes would be simpler, but a file system may first write out what is punched.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use super::file::{Extent, RunFile};
use crate::error::{Error, Result};

const MAX_OPEN: usize = 20;
/// New bands leave these of [`MAX_OPEN`] for starting afresh, without which a merge of several passes would free nothing.
const KEPT_FREE: usize = 4;
/// Shuffled keys get their bands from the first run, and so many are narrow. Rising keys need ever more, so each band after
/// these is as large as all below it.
const NARROW: usize = 10;
/// Keys that agree this far share a band.
const FLOOR_LEN: usize = 256;

struct Band {
    /// How the first key that it took starts. It is for keys from there up to the next band's.
    floor: Vec<u8>,
    file: Arc<RunFile>,
    len: u64,
}

pub(super) struct Bands {
    dir: Option<PathBuf>,
    least_len: u64,
    /// Lowest first.
    bands: Vec<Band>,
    retired: Vec<Weak<RunFile>>,
}

impl Bands {
    pub fn new(dir: Option<PathBuf>, least_len: u64) -> Bands {
        Bands { dir, least_len, bands: Vec::new(), retired: Vec::new() }
    }

    /// Sets aside `len` bytes for records that start with this key.
    pub fn place(&mut self, key: &[u8], len: usize) -> Result<Extent> {
        let floor = &key[..key.len().min(FLOOR_LEN)];
        if self.wants_band_from(floor) {
            self.bands.push(Band { floor: floor.to_vec(), file: self.create()?, len: 0 });
        }
        let at = self.bands.partition_point(|band| *band.floor <= *floor).saturating_sub(1);
        let band = &mut self.bands[at];
        band.len += len as u64;
        Ok(Extent { file: band.file.clone(), range: band.len - len as u64..band.len })
    }

    fn wants_band_from(&mut self, floor: &[u8]) -> bool {
        let Some((top, lower)) = self.bands.split_last() else { return true };
        let below = if self.bands.len() < NARROW { 0 } else { lower.iter().map(|band| band.len).sum() };
        top.len >= self.least_len.max(below) && *floor > *top.floor && self.open() + KEPT_FREE < MAX_OPEN
    }

    fn create(&self) -> Result<Arc<RunFile>> {
        let Some(dir) = &self.dir else {
            let message = "the open windows have outgrown memory_limit, and there is no disk here to spill to; raise it, or use smaller windows";
            return Err(Error::Failed(message.to_owned()));
        };
        RunFile::create(dir).map(Arc::new)
    }

    fn open(&mut self) -> usize {
        self.retired.retain(|file| file.strong_count() > 0);
        self.retired.len() + self.bands.len()
    }

    /// Writes no more to the present files, so that they can go, unless too many are open.
    pub fn retire(&mut self) {
        if self.open() < MAX_OPEN {
            self.retired.extend(self.bands.drain(..).map(|band| Arc::downgrade(&band.file)));
        }
    }
}
