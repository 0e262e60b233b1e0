//! Listening sockets that outlive a reload, so that no peer is refused meanwhile.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

/// The sockets of one configuration, each under its address as that spells it.
#[derive(Default)]
pub(crate) struct Listeners {
    own: Vec<(String, Arc<TcpListener>)>,
    /// Those of the configuration before, while this one is being opened.
    earlier: Vec<(String, Arc<TcpListener>)>,
}

impl Listeners {
    /// Shares the socket that the configuration before has for this address, if it has one.
    pub async fn bind(&mut self, address: &str) -> io::Result<tokio::net::TcpListener> {
        let shared = self.earlier.extract_if(.., |(known, _)| known == address).next();
        let listener = match shared {
            Some((_, listener)) => listener,
            None => Arc::new(tokio::net::TcpListener::bind(address).await?.into_std()?),
        };
        self.own.push((address.to_owned(), listener.clone()));
        tokio::net::TcpListener::from_std(listener.try_clone()?)
    }

    /// The start of those of the next configuration.
    pub(super) fn next(&self) -> Listeners {
        Listeners { own: Vec::new(), earlier: self.own.clone() }
    }

    /// Lets go of the earlier sockets that were not asked for.
    pub(super) fn settled(self) -> Listeners {
        Listeners { earlier: Vec::new(), ..self }
    }
}
