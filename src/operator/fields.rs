//! The extractor of every operator that has keys.

use std::sync::Arc;

use fearless_simd::Level;

use super::senders::Naming;
use crate::event::{Batch, Code, Event, Field, Number, OrderedBy, Path, Picker, Problem, Selector};
use crate::key::{Column, Expression, Key, KeySource, KeyType, Program, Value, encode, group};
use crate::time::calendar::rfc3339;
use crate::time::{Dating, LastDate, Nanos, TimeReader, Years, Zone, wall_clock};
use crate::transform::hints::{self, Watched};
use crate::transform::{Extract, Extracted, Skip, Unread};

/// What to read from each event.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields {
    pub keys: Vec<Key>,
    pub group_by: Vec<Path>,
    /// `aggregate_by`.
    pub label_by: Vec<Path>,
    pub senders: Naming,
    pub when: Option<Program>,
    /// A window's `time_path`.
    pub time: Option<Key>,
    /// A snapshot window's `end_path`.
    pub end: Option<Key>,
    pub amounts: Vec<Key>,
    /// Whether `lenient_paths` was written out, so that events with none of the keys are expected.
    pub has_set_leniency: bool,
}

impl Fields {
    /// How the times are written, if a key says.
    pub fn times(&self) -> Option<TimeReader> {
        let mut readers = self.keys.iter().chain(&self.time).map(|key| &key.time);
        readers.find(|time| time.zone.is_some() || time.format.is_some() || time.unit.is_some()).cloned()
    }

    /// The first of the keys that is a time, or else the time of the window.
    pub fn ordered_by(&self) -> OrderedBy {
        let keys =
            self.keys.iter().chain(&self.time).map(|key| Key { max_future: None, precision: None, ..key.clone() });
        let reader = FieldReader::new(&Fields { keys: keys.collect(), ..Fields::default() });
        OrderedBy(Some(Arc::new(move |event| reader.first_time(event))))
    }

    /// What an operator's state depends on among these.
    pub fn lineage(&self) -> String {
        let keys = self.keys.iter().chain(&self.time).chain(&self.end).chain(&self.amounts);
        let keys: Vec<_> =
            keys.map(|key| (&key.label, key.kind, key.descending, key.nulls, &key.time, key.precision)).collect();
        format!("{keys:?} {:?}", self.group_by)
    }
}

enum Place {
    Slot(usize),
    Computed(Expression),
}

struct Bound {
    key: Key,
    place: Place,
}

pub(crate) struct FieldReader {
    selector: Selector,
    keys: Vec<Bound>,
    group_slots: Vec<usize>,
    label_slots: Vec<usize>,
    senders: Naming,
    /// Those of `watermark_by`, or that of `.host`.
    sender_slots: Vec<usize>,
    when: Option<Expression>,
    time: Option<Bound>,
    end: Option<Bound>,
    amounts: Vec<Bound>,
    /// The slots below this are of configured paths and of `when`. The rest are only read by computed keys.
    configured: usize,
}

/// One event, with its fields picked.
struct Subject<'a, 'f> {
    index: usize,
    event: Event<'a>,
    fields: &'f [Field<'a>],
    wall: Nanos,
    last_date: &'f LastDate,
}

impl Bound {
    /// The closures here and in the callers are inlined by force: a call for each key costs a tenth of the parsing.
    #[inline(always)]
    fn read<T>(
        &self,
        subject: &Subject<'_, '_>,
        years: &mut Years,
        then: impl FnOnce(Value<'_>) -> T,
    ) -> Result<T, Problem> {
        let field = match &self.place {
            Place::Slot(slot) => &subject.fields[*slot],
            Place::Computed(expression) => {
                return self.compute(expression, subject, subject.event.dating(years, subject.wall), then);
            }
        };
        if let Some(time) = self.key.plain_time(field, subject.wall, subject.last_date) {
            return Ok(then(Value::Time(time)));
        }
        Ok(then(self.key.read(field, subject.event.dating(years, subject.wall), subject.wall)?))
    }

    #[inline(never)]
    fn compute<T>(
        &self,
        expression: &Expression,
        subject: &Subject<'_, '_>,
        dating: Dating<'_>,
        then: impl FnOnce(Value<'_>) -> T,
    ) -> Result<T, Problem> {
        expression.evaluate(subject.event, subject.fields, subject.wall, |field| {
            Ok(then(self.key.read(field, dating, subject.wall)?))
        })
    }

    #[inline(always)]
    fn time(&self, subject: &Subject<'_, '_>, years: &mut Years) -> Result<Nanos, Problem> {
        self.read(subject, years, |value| if let Value::Time(time) = value { time } else { 0 })
    }
}

impl FieldReader {
    pub fn new(fields: &Fields) -> FieldReader {
        let all_keys = fields.keys.iter().chain(&fields.time).chain(&fields.end).chain(&fields.amounts);
        let paths = all_keys
            .filter_map(Key::path)
            .chain(&fields.group_by)
            .chain(&fields.label_by)
            .chain(fields.senders.paths());
        let mut selector = Selector::new(paths.cloned());
        let when = fields.when.as_ref().map(|program| program.bind(&mut selector));
        let configured = selector.paths.len();
        let mut bind = |key: &Key| Bound {
            key: key.clone(),
            place: match &key.source {
                KeySource::Path(path) => Place::Slot(selector.add(path)),
                KeySource::Vrl(program) => Place::Computed(program.bind(&mut selector)),
            },
        };
        FieldReader {
            keys: fields.keys.iter().map(&mut bind).collect(),
            time: fields.time.as_ref().map(&mut bind),
            end: fields.end.as_ref().map(&mut bind),
            amounts: fields.amounts.iter().map(&mut bind).collect(),
            group_slots: fields.group_by.iter().map(|path| selector.add(path)).collect(),
            label_slots: fields.label_by.iter().map(|path| selector.add(path)).collect(),
            sender_slots: match &fields.senders {
                Naming::Hosts => vec![selector.add_optional(&Path::field("host"))],
                other => other.paths().iter().map(|path| selector.add(path)).collect(),
            },
            senders: fields.senders.clone(),
            when,
            configured,
            selector,
        }
    }

    /// Appends one event's values to the columns. `Ok(false)` if it fails `when`.
    #[inline(always)]
    fn read(&self, subject: &Subject<'_, '_>, years: &mut Years, out: &mut Extracted) -> Result<bool, Problem> {
        if let Some(when) = &self.when
            && !when.evaluate(subject.event, subject.fields, subject.wall, |field| self.truth(field))?
        {
            return Ok(false);
        }
        for bound in &self.keys {
            bound.read(
                subject,
                years,
                #[inline(always)]
                |value| {
                    if let (KeyType::Auto, Place::Slot(slot)) = (bound.key.kind, &bound.place) {
                        hints::note_kind(&value, &subject.fields[*slot], &mut out.seen[*slot]);
                    }
                    bound.key.write(&value, &mut out.keys.bytes);
                },
            )?;
        }
        if let Some(time) = &self.time {
            let start = time.time(subject, years)?;
            out.times.push(start);
            if let Some(end) = &self.end {
                out.ends.push(
                    Some(end.time(subject, years)?)
                        .filter(|end| *end > start)
                        .ok_or_else(|| bad_lifetime(time, end, start))?,
                );
            }
        }
        for bound in &self.amounts {
            let amount = bound.read(subject, years, |value| match value {
                Value::Number(Number::Float(float)) if float.is_infinite() => Err(infinite(bound)),
                Value::Number(number) => Ok(encode::number(number)),
                Value::Long(long) => Ok(encode::long_amount(&long)),
                Value::Time(time) => Ok(encode::time(time)),
                _ => Ok(0),
            });
            out.amounts.push(amount.flatten().unwrap_or_else(|problem| {
                out.unread.get_or_insert(Unread { count: 0, index: subject.index, problem }).count += 1;
                0
            }));
        }
        if !self.keys.is_empty() {
            out.keys.seal();
        }
        self.write_names(subject.event, subject.fields, out);
        Ok(true)
    }

    #[inline(always)]
    fn write_names(&self, event: Event<'_>, fields: &[Field<'_>], out: &mut Extracted) {
        write_name(&self.group_slots, event, fields, &mut out.groups);
        write_name(&self.label_slots, event, fields, &mut out.labels);
        if self.senders != Naming::None {
            self.write_sender(event, fields, &mut out.senders, &mut out.last_resource);
        }
    }

    /// `last_resource` is where the resource of the event before lies. One in the same place has the same name.
    #[inline(never)]
    fn write_sender(
        &self,
        event: Event<'_>,
        fields: &[Field<'_>],
        names: &mut Column,
        last_resource: &mut (usize, usize),
    ) {
        let resource = event.resource();
        let place = (resource.as_ptr().addr(), resource.len());
        match (&self.senders, self.sender_slots.first().map(|slot| &fields[*slot])) {
            (Naming::Paths(_), _) => return write_name(&self.sender_slots, event, fields, names),
            _ if std::mem::replace(last_resource, place) == place && !resource.is_empty() => {
                return names.repeat_last();
            }
            (_, Some(Field::Text(host) | Field::Nested(host))) if !host.is_empty() => {
                write_short(host, &mut names.bytes)
            }
            _ => event.sender().into_iter().for_each(|name| write_short(&name, &mut names.bytes)),
        }
        names.seal();
    }

    /// A short path for the commonest case: one key that is an ISO time or a number, and perhaps an ISO time for a window.
    /// It does what [`FieldReader::read`] would for the events of a stride, a column at a time, from the `first` up to one
    /// that has other values. It returns how many they were.
    #[inline(never)]
    fn read_columns(
        &self,
        picker: &Picker<'_, '_>,
        first: usize,
        wall: Nanos,
        date: &LastDate,
        out: &mut Extracted,
    ) -> usize {
        let ([Bound { key, place: Place::Slot(slot) }], None, None, []) =
            (&self.keys[..], &self.when, &self.end, &self.amounts[..])
        else {
            return 0;
        };
        let most = match &self.time {
            None => usize::MAX,
            Some(Bound { place: Place::Computed(_), .. }) => return 0,
            Some(Bound { key, place: Place::Slot(slot) }) => {
                for field in picker.column(*slot) {
                    let Some(time) = key.plain_time(field, wall, date) else { break };
                    out.times.push(time);
                }
                out.times.len() - first
            }
        };
        let mut seen = 0;
        for field in picker.column(*slot).take(most) {
            if let Some(time) = key.plain_time(field, wall, date) {
                key.write(&Value::Time(time), &mut out.keys.bytes);
                seen |= hints::TIME;
            } else if let Some(number) = key.plain_number(field) {
                key.write(&Value::Number(number), &mut out.keys.bytes);
                seen |= hints::NUMBER;
            } else {
                break;
            }
            out.keys.seal();
        }
        let done = first..out.keys.len();
        out.times.truncate(done.end);
        out.seen[*slot] |= if key.kind == KeyType::Auto { seen } else { 0 };
        if !self.group_slots.is_empty() || !self.label_slots.is_empty() || self.senders != Naming::None {
            done.clone().for_each(|index| self.write_names(picker.event(index), picker.row(index), out));
        }
        done.len()
    }

    /// How an event's keys are written, as far as they are strings or cells, and no times. `None` if one is missing or null.
    pub fn spelling(&self, event: Event<'_>, wall: Nanos) -> Option<Vec<u8>> {
        let (mut fields, mut spelling) = (vec![Field::Missing; self.selector.paths.len()], Vec::new());
        event.pick(&self.selector, &mut fields).ok()?;
        for Bound { key, place } in &self.keys {
            let mut spell = |field: &Field<'_>| {
                let text = match (key.read(field, event.dating(&mut Years::default(), wall), wall)?, field) {
                    (Value::Null, _) => return Ok(false),
                    (Value::Time(_), _) => &[][..],
                    (_, Field::Text(text)) => text,
                    (_, Field::Written(text, _) | Field::Number(text)) if event.has_cells() => text,
                    _ => &[],
                };
                spelling.extend(text.len().to_le_bytes().iter().chain(text));
                Ok(true)
            };
            let has_value = match place {
                Place::Slot(slot) => spell(&fields[*slot]),
                Place::Computed(expression) => expression.evaluate(event, &fields, wall, spell),
            };
            has_value.ok().filter(|has_value| *has_value)?;
        }
        Some(spelling)
    }

    fn first_time(&self, event: Event<'_>) -> Option<Nanos> {
        let mut fields = vec![Field::Missing; self.selector.paths.len()];
        event.pick(&self.selector, &mut fields).ok()?;
        let subject = Subject { index: 0, event, fields: &fields, wall: wall_clock(), last_date: &LastDate::default() };
        let time = |value: Value<'_>| if let Value::Time(time) = value { Some(time) } else { None };
        self.keys.iter().find_map(|bound| bound.read(&subject, &mut Years::default(), time).ok()?)
    }

    /// Looks at how the first few times of a batch are zoned. A file seldom changes that.
    fn note_zones(&self, picker: &Picker<'_, '_>, out: &mut Extracted) {
        for Bound { key, place } in self.keys.iter().chain(&self.time) {
            let Place::Slot(slot) = *place else { continue };
            for zone in picker.column(slot).take(8).filter_map(|field| key.written_zone(field)) {
                out.seen[slot] |= match zone {
                    Zone::Local => hints::LOCAL_TIME,
                    Zone::Offset(0) | Zone::Shared(_) => 0,
                    Zone::Offset(_) => hints::SHIFTED_TIME,
                };
            }
        }
    }

    fn truth(&self, field: &Field<'_>) -> Result<bool, Problem> {
        match field {
            Field::Bool(value) => Ok(*value),
            Field::Null => Ok(false),
            other => Err(Problem::new(
                Code::VrlFailed,
                format!("the condition gave {}, not true or false", other.describe()),
            )),
        }
    }

    /// Fills the place of a skipped event in each column that is in use.
    #[cold]
    fn skip(&self, index: usize, skip: Skip, out: &mut Extracted) {
        let columns = [
            (&mut out.keys, self.keys.len()),
            (&mut out.groups, self.group_slots.len()),
            (&mut out.labels, self.label_slots.len()),
            (&mut out.senders, usize::from(self.senders != Naming::None)),
        ];
        out.last_resource = Default::default();
        columns.into_iter().filter(|(_, width)| *width > 0).for_each(|(column, _)| column.blank(index));
        out.times.resize((index + 1) * usize::from(self.time.is_some()), 0);
        out.ends.resize((index + 1) * usize::from(self.end.is_some()), 0);
        out.amounts.resize((index + 1) * self.amounts.len(), 0);
        out.skips.push((index, skip));
    }
}

#[inline(always)]
fn write_name(slots: &[usize], event: Event<'_>, fields: &[Field<'_>], column: &mut Column) {
    if !slots.is_empty() {
        for field in slots.iter().map(|slot| &fields[*slot]) {
            match event.has_cells() {
                true => group::write_cell(field, &mut column.bytes),
                false => group::write(field, &mut column.bytes),
            }
        }
        column.seal();
    }
}

/// A sender's name is kept for each of its events, so a long one is cut, and told from others by a hash.
fn write_short(name: &[u8], out: &mut Vec<u8>) {
    const LONGEST: usize = 120;
    match name.get(..LONGEST).filter(|_| name.len() > LONGEST) {
        Some(start) => {
            group::write_text(&[start, format!(" #{:016x}", xxhash_rust::xxh3::xxh3_64(name)).as_bytes()].concat(), out)
        }
        None => group::write_text(name, out),
    }
}

#[cold]
fn infinite(Bound { key, .. }: &Bound) -> Problem {
    Problem::at(Code::BadNumber, &key.label, format!("{} is infinite, which a total cannot show", key.label))
}

#[cold]
fn bad_lifetime(time: &Bound, end: &Bound, start: Nanos) -> Problem {
    let message = format!(
        "{} is not after {} ({}), so the event lives in no window",
        end.key.label,
        time.key.label,
        rfc3339(start)
    );
    Problem::at(Code::BadLifetime, &end.key.label, message)
}

impl Extract for FieldReader {
    fn extract(&self, batch: &Batch, wall: Nanos, years: &mut Years) -> Extracted {
        let column = |width: usize| Column::with_capacity(batch.len() * width * 11);
        let mut out = Extracted {
            keys: column(self.keys.len()),
            groups: column(self.group_slots.len()),
            labels: column(self.label_slots.len()),
            times: Vec::with_capacity(batch.len() * usize::from(self.time.is_some())),
            seen: vec![0; self.configured],
            ..Extracted::default()
        };
        let mut picker = Picker::new(batch, &self.selector, Level::new());
        let last_date = &LastDate::default();
        while let Some(stride) = picker.advance() {
            for (slot, seen) in out.seen.iter_mut().enumerate().filter(|(_, seen)| **seen & hints::PRESENT == 0) {
                *seen |=
                    if picker.column(slot).all(|field| matches!(field, Field::Missing)) { 0 } else { hints::PRESENT };
            }
            if stride.start == 0 {
                self.note_zones(&picker, &mut out);
            }
            let done = self.read_columns(&picker, stride.start, wall, last_date, &mut out);
            for index in stride.skip(done) {
                let checked = picker.check(index);
                let subject = Subject { index, event: batch.event(index), fields: picker.row(index), wall, last_date };
                match checked.and_then(
                    #[inline(always)]
                    |()| self.read(&subject, years, &mut out),
                ) {
                    Ok(true) => {}
                    Ok(false) => self.skip(index, Skip::Bypass, &mut out),
                    Err(problem) => self.skip(index, Skip::Bad(problem), &mut out),
                }
            }
        }
        out.keys.tighten();
        out
    }

    fn sender_of(&self, event: Event<'_>) -> Vec<u8> {
        let (mut fields, mut names) = (vec![Field::Missing; self.selector.paths.len()], Column::default());
        if self.senders != Naming::None && event.pick(&self.selector, &mut fields).is_ok() {
            self.write_sender(event, &fields, &mut names, &mut Default::default());
        }
        names.bytes
    }

    fn renew_key(&self, mut stored: &[u8]) -> Vec<u8> {
        let mut renewed = Vec::new();
        self.keys.iter().for_each(|bound| bound.key.renew(&mut stored, &mut renewed));
        [&renewed, stored].concat()
    }

    fn watched(&self) -> Vec<Watched> {
        let slots = self.keys.iter().map(|bound| if let Place::Slot(slot) = bound.place { Some(slot) } else { None });
        // A computed key always has a value, so with one no event lacks them all.
        let key_slots: Vec<usize> = slots.collect::<Option<_>>().unwrap_or_default();
        let paths = self.selector.paths[..self.configured].iter().enumerate();
        paths.map(|(slot, path)| Watched::new(path.clone(), key_slots.contains(&slot))).collect()
    }
}
