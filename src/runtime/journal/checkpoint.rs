//! The start of the file `journal`: one section with a [`Checkpoint`], and one with the transforms' snapshot.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::disk::Disk;
use super::file::{FIRST_FRAME, FrameFile};
use super::pending::{Parcel, StoredOutput};
use super::unanswered::Fingerprint;
use super::{JOURNAL, PORTS, section};
use crate::error::{Error, Result};
use crate::event::LoadEncoding;
use crate::event::binary::{Get, Put};
use crate::transform::Transform;

#[derive(Default)]
pub(super) struct Checkpoint {
    /// The build of streamsort that wrote it. Only the same one is sure to replay the log exactly.
    pub version: String,
    /// The configuration of the transforms.
    pub transforms: String,
    pub waited: Duration,
    pub position: Option<Vec<u8>>,
    pub unanswered: Vec<Fingerprint>,
    pub outputs: [StoredOutput; PORTS.len()],
}

impl Checkpoint {
    /// Replaces the journal. Gives the new file, and the offset of the snapshot in it.
    pub fn write(&self, disk: &dyn Disk, chain: &mut dyn Transform) -> Result<(FrameFile, u64)> {
        let mut snapshot = 0;
        let file = FrameFile::create(disk, JOURNAL, |file| {
            section::write(file, |out| self.put(out).map_err(Error::io("write a checkpoint")))?;
            snapshot = file.size();
            section::write(file, |out| chain.snapshot(out))
        })?;
        Ok((file, snapshot))
    }

    /// Gives the offset of the snapshot too.
    pub fn read(file: &FrameFile, load: LoadEncoding) -> Result<(Checkpoint, u64)> {
        section::read(file, FIRST_FRAME, |from| Checkpoint::get(from, load).map_err(Error::io("read its checkpoint")))
    }

    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_bytes(self.version.as_bytes())?;
        out.put_bytes(self.transforms.as_bytes())?;
        out.put_duration(self.waited)?;
        out.put_optional_bytes(self.position.as_deref())?;
        Fingerprint::put_all(out, &self.unanswered)?;
        self.outputs.iter().try_for_each(|output| {
            out.put_u64(output.next)?;
            Parcel::put_all(out, &output.parcels)
        })
    }

    fn get(from: &mut dyn Read, load: LoadEncoding) -> io::Result<Checkpoint> {
        let output = |from: &mut dyn Read| {
            let (next, parcels) = (from.get_count()?, Parcel::get_all(from, load)?);
            io::Result::Ok(StoredOutput { next: parcels.last().map_or(next, |last| next.max(last.end)), parcels })
        };
        Ok(Checkpoint {
            version: from.get_text()?,
            transforms: from.get_text()?,
            waited: from.get_duration()?,
            position: from.get_optional_bytes()?,
            unanswered: Fingerprint::get_all(from)?,
            outputs: [output(from)?, output(from)?, output(from)?],
        })
    }
}
