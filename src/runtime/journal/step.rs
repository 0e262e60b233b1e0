//! One entry of the log: all that the transforms were given at one moment.

use std::io::{self, Read, Write};

use super::file::FrameFile;
use super::unanswered::Fingerprint;
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put, damaged};
use crate::event::{Batch, LoadEncoding};
use crate::time::Now;
use crate::transform::Share;

#[derive(Default)]
pub(crate) struct Step {
    pub now: Now,
    pub batches: Vec<Batch>,
    /// The requests that brought the batches, if their sender waits for an answer.
    pub requests: Vec<Fingerprint>,
    /// Earlier requests that will not come again.
    pub(super) settled: Vec<Fingerprint>,
    /// Where a source that is read from goes on after the batches.
    pub position: Option<Vec<u8>>,
    /// Whether the transforms are woken after the batches.
    pub wakes: bool,
    /// The partition's share of the memory budgets from this step on.
    pub share: Option<Share>,
    pub(super) then: Then,
}

/// What becomes of the transforms at the end of a step.
#[derive(Default)]
pub(super) enum Then {
    #[default]
    GoOn,
    /// All that is held leaves. A checkpoint with empty transforms comes next.
    Drain,
    /// The transforms give way to those with this configuration.
    HandOver(String),
}

impl Step {
    pub fn at(now: Now) -> Step {
        Step { now, ..Step::default() }
    }

    pub(super) fn commit(&self, file: &mut FrameFile) -> Result<()> {
        let mut head = Vec::new();
        self.put_head(&mut head).map_err(Error::io("encode a step"))?;
        let indexes: io::Result<Vec<Vec<u8>>> = self.batches.iter().map(Batch::index).collect();
        let indexes = indexes.map_err(Error::io("encode a step"))?;
        let batches = indexes.iter().zip(&self.batches).flat_map(|(index, batch)| [&index[..], &batch.data[..]]);
        file.commit(&[&head[..]].into_iter().chain(batches).collect::<Vec<_>>())
    }

    fn put_head(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_i128(self.now.wall)?;
        out.put_duration(self.now.waited)?;
        Fingerprint::put_all(out, &self.requests)?;
        Fingerprint::put_all(out, &self.settled)?;
        out.put_optional_bytes(self.position.as_deref())?;
        out.write_all(&[u8::from(self.wakes) | u8::from(self.share.is_some()) << 1])?;
        self.share.iter().try_for_each(|share| out.put_u64(share.0))?;
        match &self.then {
            Then::GoOn => out.write_all(&[0])?,
            Then::Drain => out.write_all(&[1])?,
            Then::HandOver(transforms) => out.write_all(&[2]).and_then(|()| out.put_bytes(transforms.as_bytes()))?,
        }
        out.put_len(self.batches.len())
    }

    pub(super) fn get(from: &mut dyn Read, load: LoadEncoding) -> io::Result<Step> {
        let now = Now { wall: from.get_i128()?.clamp(i64::MIN.into(), u64::MAX.into()), waited: from.get_duration()? };
        let (requests, settled) = (Fingerprint::get_all(from)?, Fingerprint::get_all(from)?);
        let (position, [flags]) = (from.get_optional_bytes()?, from.get_array()?);
        Ok(Step {
            now,
            requests,
            settled,
            position,
            wakes: flags & 1 != 0,
            share: (flags & 2 != 0).then(|| from.get_u64().map(Share)).transpose()?,
            then: match from.get_array()? {
                [0] => Then::GoOn,
                [1] => Then::Drain,
                [2] => Then::HandOver(from.get_text()?),
                _ => return Err(damaged("a step ends in an unknown way")),
            },
            batches: from.get_list(|from| Batch::get(from, load))?,
        })
    }
}
