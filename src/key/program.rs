//! VRL programs: computed keys, conditions and `remap`.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use vrl::compiler::prelude::*;
use vrl::compiler::runtime::{Runtime, Terminate};
use vrl::compiler::{SecretTarget, Target, TimeZone};
use vrl::diagnostic::Formatter;
use vrl::path::{OwnedSegment, OwnedTargetPath, OwnedValuePath, PathPrefix};

use crate::event::tree::{Reach, Tree, from_field, to_field};
use crate::event::{Batch, Code, Event, Field, Path, Problem, Segment, Selector, is_integer, json};
use crate::time::Nanos;

/// Functions that would make a replay of the journal differ from the first run.
const RANDOM: [&str; 6] = ["random_bool", "random_bytes", "random_float", "random_int", "uuid_v4", "uuid_v7"];

/// Events that take more than this as VRL values take turns, so that the number of cores does not multiply the limit.
const SMALL_TREE: usize = 2 << 20;
static LARGE_TREE: Mutex<()> = Mutex::new(());

#[derive(Clone, Debug)]
pub(crate) struct Program {
    source: String,
    reach: Reach,
    /// The most memory for one event as VRL values.
    limit: usize,
    compiled: Arc<vrl::compiler::Program>,
    /// The zone of times that have no offset.
    zone: TimeZone,
}

pub(crate) enum Remapped {
    Kept,
    Dropped,
}

impl Program {
    /// A `repeatable` program gives the same result whenever it is run again on the same event and time.
    pub fn compile(source: &str, repeatable: bool, limit: usize) -> Result<Program, String> {
        let mut functions = vrl::stdlib::all();
        functions.retain(|function| function.identifier() != "now");
        functions.push(Box::new(GivenNow));
        let compiled = vrl::compiler::compile(source, &functions).map_err(|errors| {
            let cause = errors.errors().first().map_or(String::new(), |first| format!(" {}", first.message));
            format!("the VRL does not compile:{cause}\n{}", Formatter::new(source, errors).to_string().trim())
        })?;
        functions.retain(|function| !RANDOM.contains(&function.identifier()));
        if repeatable && vrl::compiler::compile(source, &functions).is_err() {
            return Err(format!(
                "with a journal, VRL must give the same result after a restart, so it cannot use {}",
                RANDOM.join(", ")
            ));
        }
        let reach = reach(source, &compiled.program);
        Ok(Program {
            source: source.to_owned(),
            reach,
            limit,
            compiled: Arc::new(compiled.program),
            zone: TimeZone::Named(Default::default()),
        })
    }

    /// VRL knows only zones that have a name, so with any other it stays in UTC.
    pub fn in_zone(self, zone: Option<&jiff::tz::TimeZone>) -> Program {
        Program { zone: zone.and_then(|zone| TimeZone::parse(zone.iana_name()?)).unwrap_or(self.zone), ..self }
    }

    /// Refuses an event that is too large to become VRL values. The turn of a large one lasts as long as the result.
    fn make_room(&self, event: Event<'_>) -> Result<Option<MutexGuard<'static, ()>>, Problem> {
        let Some(size) = event.tree_size(&self.reach, SMALL_TREE.min(self.limit)) else { return Ok(None) };
        if size > self.limit {
            let (size, limit) = (size.div_ceil(1 << 20), self.limit.div_ceil(1 << 20));
            let message = format!(
                "VRL would need about {size}M for this event, and the limit is {limit}M; send smaller events, or in remap raise memory_limit"
            );
            return Err(Problem::new(Code::TooLarge, message));
        }
        Ok(Some(LARGE_TREE.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn can_be_boolean(&self) -> bool {
        let result = self.compiled.final_type_info().result;
        result.kind().contains_boolean() || result.returns().contains_boolean()
    }

    /// Adds the paths that the program reads to `selector`, so that only those need to become VRL values.
    pub fn bind(&self, selector: &mut Selector) -> Expression {
        let reads = self.compiled.info().target_queries.iter().map(|query| {
            let names = query.path.segments.iter().map_while(|segment| match segment {
                OwnedSegment::Field(name) => Some(name),
                OwnedSegment::Index(_) => None,
            });
            let path = Path {
                metadata: query.prefix == PathPrefix::Metadata,
                segments: names.clone().map(|name| Segment::Name(name.to_string())).collect(),
            };
            let place = OwnedValuePath { segments: names.cloned().map(OwnedSegment::Field).collect() };
            (selector.add(&path), OwnedTargetPath { prefix: query.prefix, path: place })
        });
        Expression { program: self.clone(), reads: reads.collect() }
    }

    /// Runs the program on an event that has been checked, and appends what it makes to `out`.
    pub fn remap(&self, event: Event<'_>, wall: Nanos, out: &mut Batch) -> Result<Remapped, Problem> {
        let _turn = self.make_room(event)?;
        let mut subject = Subject { tree: event.to_tree(&self.reach), changed: false };
        match self.run(&mut subject, wall) {
            Ok(_) => {}
            Err(Terminate::Abort(_)) => return Ok(Remapped::Dropped),
            Err(error) => return Err(Problem::new(Code::VrlFailed, format!("the VRL program failed: {error}"))),
        }
        let Tree { value, metadata } = &subject.tree;
        if subject.changed && !(nests_within(value, json::MAX_DEPTH) && nests_within(metadata, json::MAX_DEPTH)) {
            return Err(Problem::new(
                Code::VrlFailed,
                format!("the VRL program made an event that nests more than {} deep", json::MAX_DEPTH),
            ));
        }
        let mut scratch = Vec::new();
        let unfit = |cause| Problem::new(Code::VrlFailed, format!("the VRL program's result does not fit: {cause}"));
        match value {
            Value::Array(items) => {
                // All of them or none, since an event that fails may be forwarded whole.
                let (mut made, spellings) = (Batch::new(), event.spellings(&self.reach));
                for item in items.iter() {
                    made.push(event.with_tree(item, metadata, &spellings, &mut scratch).map_err(unfit)?);
                    if made.data.len() > self.limit / 2 {
                        return Err(Problem::new(
                            Code::TooLarge,
                            "the events that VRL makes of this one outgrow memory_limit; raise it".to_owned(),
                        ));
                    }
                }
                made.iter().for_each(|event| out.push(event));
            }
            _ if subject.changed => {
                out.push(event.with_tree(value, metadata, &event.spellings(&self.reach), &mut scratch).map_err(unfit)?)
            }
            _ => out.push(event),
        }
        Ok(Remapped::Kept)
    }

    fn run(&self, subject: &mut Subject, wall: Nanos) -> Result<Value, Terminate> {
        WALL.set(Some(wall));
        let resolve = || Runtime::default().resolve(subject, &self.compiled, &self.zone);
        // Some of VRL's functions panic on odd values, and one event must not cost the others.
        let outcome = catch_unwind(AssertUnwindSafe(resolve));
        WALL.set(None);
        outcome
            .unwrap_or_else(|_| Err(Terminate::Error("one of its functions cannot handle this event's values".into())))
    }

    /// Whether this thread is inside a program, where a panic becomes an error of the event.
    pub fn is_running() -> bool {
        WALL.get().is_some()
    }
}

fn reach(source: &str, program: &vrl::compiler::Program) -> Reach {
    let info = program.info();
    let paths =
        info.target_queries.iter().chain(&info.target_assignments).filter(|path| path.prefix == PathPrefix::Event);
    let names = paths.map(|path| match path.path.segments.first()? {
        OwnedSegment::Field(name) => Some(name.to_string()),
        OwnedSegment::Index(_) => None,
    });
    // This one function reads the whole event, whatever path it is given.
    names.collect::<Option<_>>().filter(|_| !source.contains("unnest")).map_or(Reach::All, Reach::Fields)
}

fn nests_within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| nests_within(item, depth - 1)),
        Value::Object(members) => depth > 0 && members.values().all(|member| nests_within(member, depth - 1)),
        _ => true,
    }
}

/// A program whose result is wanted, and the slots of the fields that it reads.
#[derive(Debug)]
pub(crate) struct Expression {
    program: Program,
    reads: Vec<(usize, OwnedTargetPath)>,
}

impl Expression {
    /// Gives `then` the program's result for an event, whose `fields` have been picked.
    pub fn evaluate<T>(
        &self,
        event: Event<'_>,
        fields: &[Field<'_>],
        wall: Nanos,
        then: impl FnOnce(&Field<'_>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let (_turn, tree) = match self.picked_tree(fields) {
            Some(tree) => (None, tree),
            None => (self.program.make_room(event)?, event.to_tree(&self.program.reach)),
        };
        let mut subject = Subject { tree, changed: false };
        let failed = |cause: String| {
            Problem::at(Code::VrlFailed, self.program.source.trim(), format!("the VRL expression failed: {cause}"))
        };
        let value = self.program.run(&mut subject, wall).map_err(|error| failed(error.to_string()))?;
        // VRL has an integer that is too long for it as text, but as a key it is a number again.
        let is_long = |text: &[u8]| {
            matches!(text, [b'-' | b'1'..=b'9', _, ..])
                && is_integer(text)
                && !matches!(Field::narrowed(text), Field::Int(_))
        };
        match to_field(&value) {
            Field::Text(text) if is_long(&text) => then(&Field::Number(&text)),
            field => then(&field),
        }
    }

    /// The event, if the fields that were picked are all that it needs.
    fn picked_tree(&self, fields: &[Field<'_>]) -> Option<Tree> {
        let mut tree = Tree { value: Value::Object(ObjectMap::new()), metadata: Value::Object(ObjectMap::new()) };
        for (slot, place) in &self.reads {
            match &fields[*slot] {
                // As JSON, a nested field has lost the types that its encoding may have.
                Field::Nested(_) => return None,
                _ if place.path.is_root() => return None,
                Field::Missing => {}
                field => drop(part(&mut tree, place).insert(&place.path, from_field(field))),
            }
        }
        Some(tree)
    }
}

fn part<'t>(tree: &'t mut Tree, path: &OwnedTargetPath) -> &'t mut Value {
    match path.prefix {
        PathPrefix::Event => &mut tree.value,
        PathPrefix::Metadata => &mut tree.metadata,
    }
}

/// What a program runs on. It notes any write, so that an untouched event can keep its bytes.
#[derive(Debug)]
struct Subject {
    tree: Tree,
    changed: bool,
}

impl Target for Subject {
    fn target_insert(&mut self, path: &OwnedTargetPath, value: Value) -> Result<(), String> {
        self.changed = true;
        part(&mut self.tree, path).insert(&path.path, value);
        Ok(())
    }

    fn target_get(&self, path: &OwnedTargetPath) -> Result<Option<&Value>, String> {
        Ok(match path.prefix {
            PathPrefix::Event => self.tree.value.get(&path.path),
            PathPrefix::Metadata => self.tree.metadata.get(&path.path),
        })
    }

    fn target_get_mut(&mut self, path: &OwnedTargetPath) -> Result<Option<&mut Value>, String> {
        self.changed = true;
        Ok(part(&mut self.tree, path).get_mut(&path.path))
    }

    fn target_remove(&mut self, path: &OwnedTargetPath, compact: bool) -> Result<Option<Value>, String> {
        let removed = part(&mut self.tree, path).remove(&path.path, compact);
        self.changed |= removed.is_some();
        Ok(removed)
    }
}

/// Programs cannot reach an event's secrets.
impl SecretTarget for Subject {
    fn get_secret(&self, _: &str) -> Option<&str> {
        None
    }

    fn insert_secret(&mut self, _: &str, _: &str) {}

    fn remove_secret(&mut self, _: &str) {}
}

thread_local! {
    /// VRL's context has no room for the time, so it goes around it.
    static WALL: Cell<Option<Nanos>> = const { Cell::new(None) };
}

/// `now()`, reading the time that the transform was given, which a journal can give again.
#[derive(Clone, Copy, Debug)]
struct GivenNow;

impl Function for GivenNow {
    fn identifier(&self) -> &'static str {
        "now"
    }

    fn description(&self) -> &'static str {
        "The time at which the event arrived."
    }

    fn category(&self) -> &'static str {
        Category::Timestamp.as_ref()
    }

    fn return_kind(&self) -> u16 {
        kind::TIMESTAMP
    }

    fn examples(&self) -> &'static [Example] {
        &[]
    }

    fn compile(&self, _: &state::TypeState, _: &mut FunctionCompileContext, _: ArgumentList) -> Compiled {
        Ok(GivenNow.as_expr())
    }
}

impl FunctionExpression for GivenNow {
    fn resolve(&self, _: &mut Context) -> Resolved {
        Ok(from_field(&Field::Time(WALL.get().unwrap_or(0))))
    }

    fn type_def(&self, _: &state::TypeState) -> TypeDef {
        TypeDef::timestamp()
    }
}
