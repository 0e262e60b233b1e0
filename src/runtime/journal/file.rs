//! The one file format of `data_dir`: a header, then frames with checksums.
//!
//! ```text
//! header  "streamsort journal\n"  format u32  salt u64  checksum u64
//! frame   "\xffSF\xfe"  length u64  checksum of the payload u64  checksum of all that, the salt and the offset u64  payload
//! ```
//!
//! Numbers are little-endian and checksums XXH3. Once a file is in use, each frame is synced before the next is written.
//! So only the last frame can be torn, and a bad frame with anything sound after it is damage.

use std::hash::{BuildHasher, RandomState};
use std::io;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::disk::{self, Disk, DiskFile};
use crate::error::{Error, Result};
use crate::event::binary::Get;

/// Raise it with any change to what is stored, the transforms' snapshots included.
pub(crate) const FORMAT: u32 = 3;
/// The ending of a file that is still being written.
pub(super) const UNFINISHED: &str = ".new";

const MAGIC: &[u8] = b"streamsort journal\n";
const MARK: [u8; 4] = *b"\xffSF\xfe";
pub(super) const FIRST_FRAME: u64 = MAGIC.len() as u64 + 20;
const FRAME_HEADER: usize = 28;
/// Parts from this size on cost less to write on their own than to gather.
const LARGE_PART: usize = 16 << 10;

pub(super) struct FrameFile {
    file: Box<dyn DiskFile>,
    place: String,
    /// Keeps a frame inside an event, or left by an older file, from passing as one of this file's.
    salt: u64,
    size: u64,
}

impl FrameFile {
    /// Makes a file that takes the place of `name` whole or not at all.
    pub fn create(disk: &dyn Disk, name: &str, fill: impl FnOnce(&mut FrameFile) -> Result<()>) -> Result<FrameFile> {
        let (draft, place) = (format!("{name}{UNFINISHED}"), disk.place(name));
        let file = disk.create(&draft).map_err(Error::io(format!("create {place}")))?;
        let mut file = FrameFile { file, place, salt: RandomState::new().hash_one(name), size: FIRST_FRAME };
        let write = || {
            let mut header = [MAGIC, &FORMAT.to_le_bytes(), &file.salt.to_le_bytes()].concat();
            header.extend(xxh3_64(&header).to_le_bytes());
            file.file.write(&header, 0).map_err(file.failed("write"))?;
            fill(&mut file)?;
            file.sync()?;
            disk.rename(&draft, name).map_err(file.failed("replace"))
        };
        // This gives the space back at once. Should it fail too, the next start removes the draft.
        write().inspect_err(|_| drop(disk.remove(&draft)))?;
        disk::sync(disk)?;
        Ok(file)
    }

    pub fn open(disk: &dyn Disk, name: &str) -> Result<FrameFile> {
        let place = disk.place(name);
        let file = disk.open(name).map_err(Error::io(format!("open {place}")))?;
        let size = file.size().map_err(Error::io(format!("read {place}")))?;
        let mut file = FrameFile { file, place, salt: 0, size };
        let mut header = [0; FIRST_FRAME as usize];
        if size >= FIRST_FRAME {
            file.file.read(&mut header, 0).map_err(file.failed("read"))?;
        }
        let mut fields =
            header.strip_prefix(MAGIC).ok_or_else(|| file.damaged("it does not begin as streamsort's files do"))?;
        let mut read =
            || io::Result::Ok((u32::from_le_bytes(fields.get_array()?), fields.get_u64()?, fields.get_u64()?));
        let (format, salt, checksum) = read().map_err(file.failed("read"))?;
        if format > FORMAT {
            return Err(Error::Failed(format!(
                "{} has format {format}, and this streamsort reads up to {FORMAT}; run the newer streamsort that wrote it",
                file.place
            )));
        }
        if checksum != xxh3_64(&header[..header.len() - 8]) {
            return Err(file.damaged("its header fails its checksum"));
        }
        file.salt = salt;
        Ok(file)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// Adds a frame whose payload is `parts`, one after another.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.size = self.write(self.size, parts)?;
        Ok(())
    }

    /// Adds a frame and syncs it. After a failure, the file is as it was before.
    pub fn commit(&mut self, parts: &[&[u8]]) -> Result<()> {
        let before = self.size;
        self.append(parts).and_then(|()| self.sync()).map_err(|error| match self.cut(before) {
            Ok(()) => error,
            // The file's end is unknown now, so this must not pass for a full disk, which is waited out.
            Err(worse) => Error::Failed(format!("{error}, and then {worse}")),
        })
    }

    /// Writes a frame at `offset`, and gives its end.
    pub fn write(&self, offset: u64, parts: &[&[u8]]) -> Result<u64> {
        let mut checksum = Xxh3Default::new();
        parts.iter().for_each(|part| checksum.update(part));
        let length: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let mut gathered = [&MARK[..], &length.to_le_bytes(), &checksum.digest().to_le_bytes()].concat();
        gathered.extend(xxh3_64_with_seed(&gathered, self.salt ^ offset).to_le_bytes());
        let mut end = offset;
        let mut put = |bytes: &[u8]| {
            if !bytes.is_empty() {
                self.file.write(bytes, end).map_err(self.failed("write"))?;
                end += bytes.len() as u64;
            }
            Result::<()>::Ok(())
        };
        for part in parts {
            if part.len() < LARGE_PART {
                gathered.extend_from_slice(part);
            } else {
                put(&gathered)?;
                gathered.clear();
                put(part)?;
            }
        }
        put(&gathered)?;
        Ok(end)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(self.failed("sync"))
    }

    /// Drops all from `size` on, durably.
    pub fn cut(&mut self, size: u64) -> Result<()> {
        self.file.truncate(size).map_err(self.failed("truncate"))?;
        self.size = size;
        self.sync()
    }

    /// Copies all from `offset` on to a file of its own, as it is. Gives that file's place.
    pub fn copy_end(&self, disk: &dyn Disk, offset: u64) -> Result<String> {
        let name = format!("torn-{:016x}", self.salt ^ offset ^ self.size.rotate_left(32));
        let copy = || {
            let (file, mut end) = (disk.create(&name)?, vec![0; (self.size - offset) as usize]);
            self.file.read(&mut end, offset)?;
            file.write(&end, 0).and_then(|()| file.sync()).and_then(|()| disk.sync())
        };
        copy().map(|()| disk.place(&name)).map_err(Error::io(format!("write {}", disk.place(&name))))
    }

    /// Reads the frame at `offset` into `payload` and gives its end, or nothing if no sound frame is there.
    pub fn read(&self, offset: u64, payload: &mut Vec<u8>) -> Result<Option<u64>> {
        let Some((end, checksum)) = self.header(offset)?.filter(|(end, _)| *end <= self.size) else { return Ok(None) };
        let start = offset + FRAME_HEADER as u64;
        payload.resize((end - start) as usize, 0);
        self.file.read(payload, start).map_err(self.failed("read"))?;
        Ok((xxh3_64(payload) == checksum).then_some(end))
    }

    /// Reads a frame that must be there.
    pub fn read_sound(&self, offset: u64, payload: &mut Vec<u8>) -> Result<u64> {
        self.read(offset, payload)?.ok_or_else(|| self.bad_frame(offset))
    }

    /// Reads a frame that was committed. Gives nothing at the end of the file, be it clean or torn.
    pub fn read_committed(&self, offset: u64, payload: &mut Vec<u8>) -> Result<Option<u64>> {
        match self.read(offset, payload)? {
            None if self.goes_on_after(offset)? => Err(self.bad_frame(offset)),
            end => Ok(end),
        }
    }

    fn goes_on_after(&self, offset: u64) -> Result<bool> {
        const BLOCK: u64 = 1 << 20;
        if let Some((end, _)) = self.header(offset)? {
            return Ok(end < self.size);
        }
        for start in (offset..self.size).step_by(BLOCK as usize) {
            let mut block = vec![0; (self.size - start).min(BLOCK + FRAME_HEADER as u64) as usize];
            self.file.read(&mut block, start).map_err(self.failed("read"))?;
            if memchr::memmem::find_iter(&block, &MARK)
                .any(|at| self.parse_header(start + at as u64, &block[at..]).is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The end and the checksum of the frame at `offset`.
    fn header(&self, offset: u64) -> Result<Option<(u64, u64)>> {
        if self.size.saturating_sub(offset) < FRAME_HEADER as u64 {
            return Ok(None);
        }
        let mut header = [0; FRAME_HEADER];
        self.file.read(&mut header, offset).map_err(self.failed("read"))?;
        Ok(self.parse_header(offset, &header))
    }

    fn parse_header(&self, offset: u64, bytes: &[u8]) -> Option<(u64, u64)> {
        let mut fields = bytes.strip_prefix(&MARK)?;
        let (length, checksum, own_checksum) = (fields.get_u64().ok()?, fields.get_u64().ok()?, fields.get_u64().ok()?);
        let end = length.checked_add(offset + FRAME_HEADER as u64)?;
        (own_checksum == xxh3_64_with_seed(&bytes[..FRAME_HEADER - 8], self.salt ^ offset)).then_some((end, checksum))
    }

    fn bad_frame(&self, offset: u64) -> Error {
        self.damaged(format_args!("the frame at byte {offset} is cut short or fails its checksum"))
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        damaged(&self.place, cause)
    }

    fn failed(&self, verb: &'static str) -> impl FnOnce(io::Error) -> Error + '_ {
        move |source| Error::Io { doing: format!("{verb} {}", self.place), source }
    }
}

pub(super) fn damaged(place: &str, cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "{place} is damaged: {cause}; restore its directory from a copy, or move the directory away to start empty and give up the events in it"
    ))
}
