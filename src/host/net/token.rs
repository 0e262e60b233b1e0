//! The option `token`: a secret that each request must bear.

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use subtle::ConstantTimeEq;

use crate::options::{Node, Parsed, Setting, Shape, Value, option, variables};

pub(crate) const TOKEN: Setting =
    option("token", Shape::Text, "What a request must have after Authorization: Bearer; it reaches no log")
        .unless_set("none");

/// The secret, as a header's value. It is marked as sensitive, so not even `Debug` shows it.
#[derive(Clone, Debug)]
pub(crate) struct Token(HeaderValue);

impl Token {
    /// No message here shows the value, and from here on no other does.
    pub fn read(node: &Node) -> Parsed<Token> {
        let Value::Text(text) = &node.value else { return Err("it must be text, like \"${TOKEN}\"".to_owned()) };
        let text = credentials(text.as_bytes()).unwrap_or(text.trim().as_bytes());
        if text.is_empty() {
            return Err("it is empty, which would protect nothing; give a secret, or remove the option".to_owned());
        }
        variables::hide(&String::from_utf8_lossy(text), "[the token]");
        let mut token = HeaderValue::from_bytes(text).map_err(|_| "it must be one line of text")?;
        token.set_sensitive(true);
        Ok(Token(token))
    }

    /// The time that this takes depends on the length of what was sent, and on nothing else.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let sent = headers.get(AUTHORIZATION).and_then(|value| credentials(value.as_bytes())).unwrap_or_default();
        let pairs = sent.iter().zip(self.0.as_bytes().iter().cycle());
        pairs.fold(sent.len().ct_eq(&self.0.len()), |is_same, (sent, own)| is_same & sent.ct_eq(own)).into()
    }
}

/// What follows the scheme, whose letter case does not matter.
fn credentials(value: &[u8]) -> Option<&[u8]> {
    let (scheme, rest) = value.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| rest.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_admits() {
        let token = Token::read(&Node::flag(Value::Text("s3cr3t\n".into()))).unwrap();
        let admits = |sent: &str| token.admits(&HeaderMap::from_iter([(AUTHORIZATION, sent.parse().unwrap())]));
        assert!(admits("Bearer s3cr3t") && admits("bearer  s3cr3t"));
        let wrong = ["Bearer s3cr3", "Bearer s3cr3ts3cr3t", "Bearer S3CR3T", "Bearer ", "s3cr3t", "Basic s3cr3t"];
        assert!(!wrong.into_iter().any(admits) && !token.admits(&HeaderMap::new()));
        assert!(!format!("{token:?}").contains("s3"));
        assert!(Token::read(&Node::flag(Value::Text(" ".into()))).is_err());
    }
}
