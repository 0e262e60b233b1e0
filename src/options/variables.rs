//! `${NAME}` and `${NAME:-default}`, read from the environment. Their values may be secrets, so messages show the names.

use std::sync::{LazyLock, PoisonError, RwLock};

use regex::{Captures, NoExpand, Regex};

use super::{Faults, Node, Value, normalize};

/// Transforms are left out: they are stored in the journal, and VRL has its own use for `$`.
const EXPANDED: [&str; 4] = ["source", "sinks", "metrics", "data_dir"];

static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"\$\$\{|\$\{(?:(?<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?<default>[^}]*))?\})?"));

/// Text that came from the environment, longest first, and what is shown for it.
static CONCEALED: RwLock<Vec<(Regex, String)>> = RwLock::new(Vec::new());

/// Each secret in lower case, and what is shown for it. Unlike [`CONCEALED`], it has numbers too.
static SECRETS: RwLock<Vec<(Vec<u8>, String)>> = RwLock::new(Vec::new());
/// Fewer bytes of a secret than this cannot be told from other text.
const LEAST_PART: usize = 4;

/// The configuration with its variables filled in.
pub(crate) fn expand(root: &Node, lookup: &dyn Fn(&str) -> Option<String>, faults: &Faults) -> Node {
    let mut root = root.clone();
    if let Value::Table(members) = &mut root.value {
        for (name, node) in members.iter_mut().filter(|(name, _)| EXPANDED.contains(&&*normalize(name))) {
            expand_node(name, node, lookup, faults);
        }
    }
    root
}

fn expand_node(option: &str, node: &mut Node, lookup: &dyn Fn(&str) -> Option<String>, faults: &Faults) {
    match (&mut node.value, &*VARIABLE) {
        (Value::Table(members), _) => {
            members.iter_mut().for_each(|(name, node)| expand_node(name, node, lookup, faults))
        }
        (Value::List(items), _) => items.iter_mut().for_each(|item| expand_node(option, item, lookup, faults)),
        // A flag has been through the shell already.
        (Value::Text(text), Ok(variable)) if node.line > 0 && normalize(option) != "pattern" => {
            let mut is_secret = false;
            let filled = variable.replace_all(text, |found: &Captures<'_>| {
                let (name, default) = (found.name("name").map(|name| name.as_str()), found.name("default"));
                let value = name.and_then(lookup).filter(|value| default.is_none() || !value.is_empty());
                let refuse = |cause: String| {
                    faults.add(node.line, option, cause);
                    found[0].to_owned()
                };
                match (name, value, default) {
                    _ if &found[0] == "$${" => "${".to_owned(),
                    (Some(name), Some(value), _) => {
                        is_secret |= hide(&value, &format!("${{{name}}}"));
                        value
                    }
                    (_, _, Some(default)) => default.as_str().to_owned(),
                    (Some(name), ..) => {
                        refuse(format!("the variable {name} is not set; set it, or write ${{{name}:-default}}"))
                    }
                    _ => refuse(
                        "${ begins a variable, as in ${NAME} or ${NAME:-default}; for those signs, write $${"
                            .to_owned(),
                    ),
                }
            });
            if is_secret {
                hide(&filled, text);
            }
            *text = filled.into_owned();
        }
        _ => {}
    }
}

/// Says whether `value` is concealed from now on. Numbers, numeric addresses and the shortest words are not: they would
/// garble counts and other text.
pub(crate) fn hide(value: &str, shown: &str) -> bool {
    let value = value.trim();
    let secret = (value.as_bytes().to_ascii_lowercase(), shown.to_owned());
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if !secrets.contains(&secret) {
        secrets.push(secret);
    }
    if value.len() < LEAST_PART || value.bytes().all(|byte| b"0123456789.:".contains(&byte)) {
        return false;
    }
    let edge = |end: Option<char>| if end.is_some_and(char::is_alphanumeric) { r"\b" } else { "" };
    let quoted = serde_json::Value::from(value).to_string();
    let spellings = [value, &quoted[1..quoted.len() - 1]].map(regex::escape).join("|");
    let pattern = format!("(?i){}(?:{spellings}){}", edge(value.chars().next()), edge(value.chars().last()));
    let mut concealed = CONCEALED.write().unwrap_or_else(PoisonError::into_inner);
    if concealed.iter().all(|(known, _)| known.as_str() != pattern) {
        concealed.extend(Regex::new(&pattern).map(|pattern| (pattern, shown.to_owned())));
        concealed.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.as_str().len()));
    }
    true
}

/// `text`, with what came from the environment replaced by what the configuration says.
pub(crate) fn conceal(text: &str) -> String {
    let concealed = CONCEALED.read().unwrap_or_else(PoisonError::into_inner);
    concealed
        .iter()
        .fold(text.to_owned(), |text, (value, shown)| value.replace_all(&text, NoExpand(shown)).into_owned())
}

/// The start of what a peer has said, in quotes, for a message. A peer may echo a secret, and cut, split or escape it, so every
/// stretch of that text that is also in a secret is replaced.
#[cfg(feature = "cli")]
pub(crate) fn quote_peer(text: &[u8]) -> String {
    const LOOKED_AT: usize = 8 << 10;
    let (text, secrets) = (&text[..text.len().min(LOOKED_AT)], SECRETS.read().unwrap_or_else(PoisonError::into_inner));
    let (lower, mut shown, mut hidden_until) = (text.to_ascii_lowercase(), Vec::new(), None);
    for (at, byte) in text.iter().enumerate() {
        let part = lower.get(at..at + LEAST_PART);
        let secret =
            part.and_then(|part| secrets.iter().find(|(secret, _)| memchr::memmem::find(secret, part).is_some()));
        if let Some((_, name)) = secret {
            shown.extend(name.bytes().filter(|_| hidden_until.is_none_or(|end| end < at)));
            hidden_until = Some(at + LEAST_PART);
        } else if hidden_until.is_none_or(|end| end <= at) {
            shown.push(*byte);
        }
    }
    format!("{:?}", crate::event::excerpt(&shown))
}
