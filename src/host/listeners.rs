//! Listening sockets that outlive a reload, so that no peer is refused meanwhile.

use std::io;
use std::net::TcpListener;

/// Each under its address as the configuration spells it.
#[derive(Default)]
pub(crate) struct Listeners(Vec<(String, TcpListener)>);

impl Listeners {
    /// Shares the socket that `earlier` has for this address, if it has one.
    pub async fn bind(&mut self, address: &str, earlier: &Listeners) -> io::Result<tokio::net::TcpListener> {
        let is_taken = self.0.iter().filter(|(known, _)| known == address).count();
        let listener = match earlier.0.iter().filter(|(known, _)| known == address).nth(is_taken) {
            Some((_, listener)) => listener.try_clone()?,
            None => tokio::net::TcpListener::bind(address).await?.into_std()?,
        };
        self.0.push((address.to_owned(), listener.try_clone()?));
        tokio::net::TcpListener::from_std(listener)
    }
}
