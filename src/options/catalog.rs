//! Every option that a configuration can have, for what needs them all at once.

use super::{Kind, Setting, Shape};

/// The options at the top of a file, and the kinds of each [`Shape::Section`] among them.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub top: Vec<Setting>,
    /// Each under its option's name. An option that several have is said to belong in the first.
    pub sections: Vec<(&'static str, Vec<Kind>)>,
}

impl Catalog {
    pub fn kinds(&self, section: &str) -> &[Kind] {
        self.sections.iter().find(|(name, _)| *name == section).map_or(&[], |(_, kinds)| kinds)
    }

    /// Where an option belongs, in words, for one that was put in the wrong table.
    pub fn home_of(&self, name: &str) -> Option<String> {
        let has = |settings: &[Setting]| settings.iter().any(|setting| setting.name == name);
        let among = |kinds: &[Kind], what: String| {
            let names: Vec<&str> = kinds.iter().filter(|kind| has(&kind.settings)).map(|kind| kind.name).collect();
            (!names.is_empty()).then(|| format!("in {what} of type {}", names.join(" or ")))
        };
        let inside = |outer: &Setting| match outer.shape {
            Shape::Keys(settings) if has(settings) => {
                Some(format!("in a key's table: {} = [{{ path = \".timestamp\", {name} = ... }}]", outer.name))
            }
            Shape::Typed(kinds) => among(&kinds(), format!("a {}", outer.name)),
            _ => None,
        };
        let in_section = |(section, kinds): &(&str, Vec<Kind>)| {
            let is_list = self.top.iter().any(|top| top.name == *section && matches!(top.shape, Shape::Sections));
            let own = among(kinds, if is_list { format!("[[{section}]]") } else { format!("a [{section}]") });
            let homes: Vec<String> =
                kinds.iter().flat_map(|kind| &kind.settings).find_map(inside).into_iter().chain(own).collect();
            (!homes.is_empty()).then(|| homes.join(", or "))
        };
        let at_top = || has(&self.top).then(|| "at the top of the file, above the first table".to_owned());
        self.sections.iter().find_map(in_section).or_else(at_top)
    }
}
