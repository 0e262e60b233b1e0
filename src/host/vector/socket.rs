//! A connection that acknowledges at once what it has read.
//!
//! Vector leaves Nagle's algorithm on, so it holds the end of a message until the rest is acknowledged. Linux holds that
//! acknowledgement for 40 ms, to send it with our answer. With one request in flight, each would wait that long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tonic::transport::server::Connected;

use crate::pipeline::Presence;

/// Filled by a connection's first request for events, so that a health probe does not count as a sender.
pub(super) type Sender = Arc<OnceLock<Presence>>;

pub(super) struct Socket {
    stream: TcpStream,
    sender: Sender,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Socket {
        Socket { stream, sender: Sender::default() }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        // The kernel forgets the option whenever we answer, so it is set before each wait.
        #[cfg(target_os = "linux")]
        if read.is_pending() {
            let _ = self.stream.set_quickack(true);
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connected for Socket {
    type ConnectInfo = Sender;

    fn connect_info(&self) -> Sender {
        self.sender.clone()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn stops_delaying_acknowledgements_before_it_waits() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut socket = Socket::new(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap());
        socket.stream.set_quickack(false).unwrap();
        assert!(!socket.stream.quickack().unwrap());
        let mut context = Context::from_waker(std::task::Waker::noop());
        assert!(Pin::new(&mut socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending());
        assert!(socket.stream.quickack().unwrap());
    }
}
