//! The key encoding, seen through a buffer that holds the whole input.

use std::cmp::Ordering;

use proptest::prelude::*;
use streamsort::Port;

use crate::support::{Rig, seeded};

#[derive(Clone, Debug)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Nanoseconds, and the hours of offset to write them with.
    Time(i64, i8),
    Text(String),
}

impl Scalar {
    pub fn json(&self) -> String {
        match self {
            Scalar::Null => "null".to_owned(),
            Scalar::Bool(value) => value.to_string(),
            Scalar::Int(value) => value.to_string(),
            Scalar::Float(value) => format!("{value:e}"),
            Scalar::Time(nanos, hours) => {
                let time = jiff::Timestamp::from_nanosecond((*nanos).into()).unwrap();
                format!("\"{}\"", time.display_with_offset(jiff::tz::offset(*hours)))
            }
            Scalar::Text(text) => {
                format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
            }
        }
    }

    fn kind(&self) -> u8 {
        match self {
            Scalar::Null => 0,
            Scalar::Bool(_) => 1,
            Scalar::Int(_) | Scalar::Float(_) => 2,
            Scalar::Time(..) => 3,
            Scalar::Text(_) => 4,
        }
    }

    pub fn compare(&self, other: &Scalar) -> Ordering {
        match (self, other) {
            (Scalar::Bool(a), Scalar::Bool(b)) => a.cmp(b),
            (Scalar::Int(a), Scalar::Int(b)) => a.cmp(b),
            (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(b).unwrap(),
            (Scalar::Int(a), Scalar::Float(b)) => {
                a.cmp(&(b.floor() as i128)).then(0.0.partial_cmp(&(b - b.floor())).unwrap())
            }
            (Scalar::Float(_), Scalar::Int(_)) => other.compare(self).reverse(),
            (Scalar::Time(a, _), Scalar::Time(b, _)) => a.cmp(b),
            (Scalar::Text(a), Scalar::Text(b)) => a.chars().cmp(b.chars()),
            _ => self.kind().cmp(&other.kind()),
        }
    }
}

pub fn scalar() -> impl Strategy<Value = Scalar> {
    let edge =
        prop::sample::select(vec![0, 1 << 53, -(1 << 53), 1 << 63, i128::from(i64::MIN) + 3, i128::from(u64::MAX) - 3]);
    let near_edge = (edge, -3..=3i128).prop_map(|(edge, step)| edge + step);
    prop_oneof![
        Just(Scalar::Null),
        any::<bool>().prop_map(Scalar::Bool),
        near_edge.clone().prop_map(Scalar::Int),
        near_edge.prop_map(|value| Scalar::Float(value as f64)),
        (prop::num::f64::NORMAL | prop::num::f64::ZERO | prop::num::f64::SUBNORMAL).prop_map(Scalar::Float),
        (prop_oneof![-3..3i64, any::<i64>()], -12..12i8).prop_map(|(nanos, hours)| Scalar::Time(nanos, hours)),
        "(|a long shared start of a key)[\\x00-\\x02aé～😀]{0,3}".prop_map(Scalar::Text),
    ]
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn keys_compare_as_their_values_do(
        rows in prop::collection::vec([scalar(), scalar()], 0..60),
        descending in any::<[bool; 2]>(),
        nulls in [0..3usize, 0..3usize],
        nulls_last in any::<bool>(),
    ) {
        let entry = |at: usize| {
            let order = if descending[at] { "descending" } else { "ascending" };
            format!("{{ path = '.k[{at}]', order = '{order}'{} }}", ["", ", nulls = 'first'", ", nulls = 'last'"][nulls[at]])
        };
        let toml = format!("type = 'reorder'\nmax_events = 99\nnulls_last = {nulls_last}\nsort_paths = [{}, {}]", entry(0), entry(1));
        let lines: Vec<String> = rows.iter().enumerate().map(|(id, [a, b])| format!(r#"{{"id":{id},"k":[{},{}]}}"#, a.json(), b.json())).collect();

        let compare = |at: usize, a: &Scalar, b: &Scalar| {
            let null_goes_last = [nulls_last != descending[at], false, true][nulls[at]];
            let place = |value: &Scalar| matches!(value, Scalar::Null) == null_goes_last;
            place(a).cmp(&place(b)).then(if descending[at] { b.compare(a) } else { a.compare(b) })
        };
        let mut wanted: Vec<usize> = (0..rows.len()).collect();
        wanted.sort_by(|a, b| compare(0, &rows[*a][0], &rows[*b][0]).then(compare(1, &rows[*a][1], &rows[*b][1])));
        prop_assert_eq!(Rig::file(&toml).send(&lines).finish().ids(Port::Main), wanted);
    }

    #[test]
    fn values_share_a_group_exactly_if_they_are_equal(a in scalar(), b in scalar(), wrapping in 0..3usize) {
        let [first, second] = match wrapping {
            0 => [a.json(), b.json()],
            1 => [format!("[{}]", a.json()), format!("[ {} ]", b.json())],
            _ => [format!(r#"{{"x":{},"y":1}}"#, a.json()), format!(r#"{{"y":1.0,"x":{}}}"#, b.json())],
        };
        let mut rig = Rig::file("type = 'reorder'\nmax_events = 9\nsort_paths = ['.id']\ngroup_by = ['.g']");
        rig.send(&[format!(r#"{{"id":0,"g":{first}}}"#), format!(r#"{{"id":1,"g":{second}}}"#)]);
        let is_equal = if matches!(a, Scalar::Time(..)) { a.json() == b.json() } else { a.compare(&b).is_eq() };
        prop_assert_eq!(rig.counts().groups, if is_equal { 1 } else { 2 });
    }
}
