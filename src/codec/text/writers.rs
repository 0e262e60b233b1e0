//! The writers of one log. A layout belongs to a writer, and most files have one. But `docker compose logs`, `stern` and `grep -H`
//! weave the lines of several together, each behind its writer's name, and a container has two streams.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Lack, Layout, Opening, SAMPLE};
use super::line;
use crate::time::{Nanos, Stamp};

/// Further writers are read with the layout of the whole file.
const MOST_WRITERS: usize = 4096;
const LONGEST_NAME: usize = 256;

/// How a writer's name stands before its lines. Of two that explain a log equally well, the later is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Prefix {
    /// `web-7d4b app `, with this many words.
    Words(usize),
    /// `app.log:`
    Colon,
    /// `app.log:12:`
    Numbered,
    /// `[pod/web-7d4b/app] `
    Brackets,
    /// `web-1  | `
    Bar,
}

impl Prefix {
    const ALL: [Prefix; 7] = [
        Prefix::Words(1),
        Prefix::Words(2),
        Prefix::Words(3),
        Prefix::Colon,
        Prefix::Numbered,
        Prefix::Brackets,
        Prefix::Bar,
    ];

    /// The name, and where the writer's own text starts.
    fn split(self, line: &[u8]) -> Option<(&[u8], usize)> {
        let word = |text: &[u8], end: u8| {
            text.iter().take(LONGEST_NAME).take_while(|byte| **byte > b' ' && **byte != end).count()
        };
        let (len, rest) = match self {
            Prefix::Words(words) => {
                let mut len = word(line, b' ');
                for _ in 1..words {
                    let next = line[len..]
                        .strip_prefix(b" ")
                        .filter(|next| next.first().is_some_and(u8::is_ascii_lowercase))?;
                    len += 1 + next
                        .iter()
                        .take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
                        .count();
                }
                let is_name = matches!(line, [b'a'..=b'z' | b'/' | b'.', ..])
                    && line[..len].iter().any(|byte| b"-.".contains(byte))
                    && matches!(line[len..], [] | [b' ', ..]);
                is_name.then(|| (len, line.get(len + 1..).unwrap_or_default()))?
            }
            Prefix::Colon => Some(word(line, b':')).and_then(|len| Some((len, line[len..].strip_prefix(b":")?)))?,
            Prefix::Numbered => {
                let (name, start) = Prefix::Colon.split(line)?;
                let digits = line[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                (name.len(), line[start + digits..].strip_prefix(b":").filter(|_| digits > 0)?)
            }
            Prefix::Brackets => {
                let len =
                    Some(word(line, b']')).filter(|len| line.starts_with(b"[") && line[..*len].contains(&b'/'))?;
                (len, line[len..].strip_prefix(b"] ")?)
            }
            Prefix::Bar => {
                let len = word(line, b'|');
                let rest = line[len..].strip_prefix(b" ")?.trim_ascii_start().strip_prefix(b"|")?;
                (len, rest.strip_prefix(b" ").unwrap_or(rest))
            }
        };
        let name = &line[..len];
        (name.iter().any(u8::is_ascii_lowercase) && !name.iter().any(|byte| b"=\"{".contains(byte)))
            .then_some((name, line.len() - rest.len()))
    }

    /// The same, also for the lines that `grep` shows around a match. They have `-` for `:`, so their name must be `known`.
    fn split_among(self, line: &[u8], known: impl Fn(&[u8]) -> bool) -> Option<(&[u8], usize)> {
        let own = self.split(line);
        if !matches!(self, Prefix::Colon | Prefix::Numbered) || own.is_some_and(|(name, _)| known(name)) {
            return own;
        }
        let context =
            memchr::memrchr_iter(b'-', &line[..line.len().min(LONGEST_NAME)]).find(|len| known(&line[..*len]));
        let number = |len: usize| 1 + line[len + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let start = |len: usize| line.len().min(len + 1 + if self == Prefix::Numbered { number(len) } else { 0 });
        context.map(|len| (&line[..len], start(len))).or(own)
    }

    /// The names before these lines, but for those that would cut a time in two, or that are followed by a value as headers are.
    fn names(self, lines: &[Cow<'_, [u8]>]) -> HashSet<Vec<u8>> {
        let mut names = HashSet::default();
        for (line, (name, start)) in lines.iter().filter_map(|line| Some((line, self.split(line)?))) {
            let is_cut = || line::first_time(line, &[]).is_some_and(|(at, found)| at < start && start < at + found.len);
            let is_header = self == Prefix::Colon && line.get(start) == Some(&b' ');
            if !names.contains(name) && !is_header && !is_cut() {
                names.insert(name.to_vec());
            }
        }
        names
    }

    /// Whether enough of these lines have it.
    fn fits(self, lines: &[Cow<'_, [u8]>]) -> bool {
        let names = self.names(lines);
        let named = lines.iter().filter_map(|line| self.split_among(line, |name| names.contains(name)));
        match (self, named.filter(|(name, _)| names.contains(*name)).count()) {
            (_, 0) => false,
            (Prefix::Words(_), count) => 10 * count >= 9 * lines.len(),
            (_, count) => 2 * count > lines.len(),
        }
    }
}

/// Tells a log's writers apart. The lowest bits are a container's stream, and the rest is 0 for a line with no name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Writer(u64);

impl Writer {
    pub const NAMELESS: Writer = Writer(0);

    /// The streams of one container have one clock.
    pub fn without_stream(self) -> Writer {
        Writer(self.0 & !3)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Writers {
    /// For lines with no name, and for writers that have shown no layout.
    pub whole: Layout,
    prefix: Option<Prefix>,
    own: HashMap<Vec<u8>, Layout>,
    /// Whether the lines of one entry may have those of others between them.
    pub are_woven: bool,
    pub is_newest_first: bool,
    /// Whether its first entries seldom step back.
    pub is_in_order: bool,
}

impl Writers {
    pub fn new(whole: Layout) -> Writers {
        Writers { whole, ..Writers::default() }
    }

    /// Whose line it is, and what it opens, if it starts an entry.
    #[inline]
    pub fn read(&self, line: &[u8]) -> (Writer, Option<Opening>) {
        let (name, opening) = match self.prefix {
            None => (0, self.whole.opening(line)),
            Some(prefix) => self.read_named(prefix, line),
        };
        (Writer(name | u64::from(opening.as_ref().map_or(0, |opening| opening.stream))), opening)
    }

    fn read_named(&self, prefix: Prefix, line: &[u8]) -> (u64, Option<Opening>) {
        let visible = line::visible(line);
        let Some((name, start)) = prefix.split_among(&visible, |name| self.own.contains_key(name)) else {
            return (0, self.whole.opening(line));
        };
        let is_as_written = visible.len() == line.len();
        match self.own.get(name) {
            Some(layout) => (xxh3_64(name) << 3 | 4, layout.opening_from(&visible, start, is_as_written)),
            // The name itself is never the time.
            None if self.whole.opening_from(&visible, 0, true).is_some_and(|opening| opening.written.end <= start) => {
                (0, None)
            }
            None => (0, self.whole.opening(line)),
        }
    }

    pub fn opening(&self, line: &[u8]) -> Option<Opening> {
        self.read(line).1
    }

    /// As [`Layout::doubts`]. So is a line doubted whose writer has shown no times at all.
    pub fn doubts(&self, line: &[u8], above: Option<Stamp>) -> bool {
        let visible = line::visible(line);
        match self.prefix.and_then(|prefix| prefix.split_among(&visible, |name| self.own.contains_key(name))) {
            Some((name, start)) => self.own.get(name).is_none_or(|layout| layout.doubts(&visible[start..], above)),
            None => self.whole.doubts(line, above),
        }
    }

    /// Learns from a file's first `lines`, as [`Layout::learn`] does.
    pub fn learn<'a>(
        &mut self,
        lines: &[&'a [u8]],
        last_lines: impl FnOnce() -> Vec<u8>,
        latest: Nanos,
    ) -> Result<(), Lack<'a>> {
        let learnt = self.whole.learn(lines, last_lines, latest);
        if self.whole.pattern.is_none() {
            self.learn_prefix(lines, latest);
        }
        if self.prefix.is_none() {
            learnt?;
        }
        let openings: Vec<Opening> = lines.iter().filter_map(|line| self.opening(line)).collect();
        let times: Vec<Nanos> = openings.iter().filter_map(|opening| opening.stamp).map(Stamp::rough).collect();
        let [rising, falling] =
            [Nanos::lt, Nanos::gt].map(|steps| times.windows(2).filter(|pair| steps(&pair[0], &pair[1])).count());
        self.are_woven = self.prefix.is_some() || openings.iter().any(|opening| opening.stream > 0);
        (self.is_newest_first, self.is_in_order) =
            (!self.are_woven && falling > 1 + 4 * rising, falling <= 1 + rising / 20);
        Ok(())
    }

    fn learn_prefix(&mut self, lines: &[&[u8]], latest: Nanos) {
        // `stern` and `grep` add lines of their own.
        let is_worded = |line: &Cow<'_, [u8]>| !matches!(line.trim_ascii(), [] | b"--" | [b'+' | b'-', b' ', ..]);
        let worded: Vec<_> = lines.iter().map(|line| line::visible(line)).filter(is_worded).collect();
        let worth = |opening: Opening| if opening.lacks_date { 1 } else { 2 };
        let score = |writers: &Writers| lines.iter().filter_map(|line| writers.opening(line)).map(worth).sum::<usize>();
        let tried = Prefix::ALL.into_iter().filter(|prefix| prefix.fits(&worded)).filter_map(|prefix| {
            let mut named = Writers { prefix: Some(prefix), ..self.clone() };
            let without = score(&named);
            named.own = named.newcomers(lines.iter().copied(), latest);
            Some((score(&named), named)).filter(|(with, named)| *with >= without && !named.own.is_empty())
        });
        if let Some((_, named)) = tried.max_by_key(|(score, _)| *score) {
            *self = named;
        }
    }

    /// The layouts that these lines show, of writers that had none.
    pub fn newcomers<'a>(&self, lines: impl Iterator<Item = &'a [u8]>, latest: Nanos) -> HashMap<Vec<u8>, Layout> {
        let mut samples = std::collections::BTreeMap::<Vec<u8>, Vec<Vec<u8>>>::new();
        let Some(prefix) = self.prefix.filter(|_| self.own.len() < MOST_WRITERS) else { return HashMap::default() };
        let is_new = |line: &Cow<'_, [u8]>| prefix.split(line).is_none_or(|(name, _)| !self.own.contains_key(name));
        let lines: Vec<_> = lines.map(line::visible).filter(is_new).collect();
        let names = prefix.names(&lines);
        for line in &lines {
            let named = prefix.split_among(line, |name| names.contains(name) || self.own.contains_key(name));
            if let Some((name, start)) = named.filter(|(name, _)| names.contains(*name)) {
                let sample = samples.entry(name.to_vec()).or_default();
                sample.extend((sample.len() < SAMPLE).then(|| line[start..].to_vec()));
            }
        }
        let learn = |(name, sample): (Vec<u8>, Vec<Vec<u8>>)| {
            let mut layout = Layout::new(None, self.whole.times.clone());
            layout
                .learn(&sample.iter().map(Vec::as_slice).collect::<Vec<_>>(), Vec::new, latest)
                .ok()
                .map(|()| (name, layout))
        };
        samples.into_iter().filter_map(learn).collect()
    }

    pub fn welcome(&mut self, newcomers: HashMap<Vec<u8>, Layout>) {
        self.own.extend(newcomers);
    }
}
