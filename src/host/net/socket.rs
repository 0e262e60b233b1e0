//! A sender's connection. It ends if it is silent or loses its slot, and it acknowledges at once what it has read.
//!
//! Vector leaves Nagle's algorithm on, so it holds the end of a message until the rest is acknowledged. Linux holds that
//! acknowledgement for 40 ms, to send it with our answer. With one request in flight, each would wait that long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::transport::server::Connected;

use super::PING;
use super::slots::Slot;

/// How long a new connection may send nothing.
const FIRST_SILENCE: Duration = Duration::from_secs(10);
/// A peer that speaks the protocol answers our pings, so it is never silent for this long.
const SILENCE: Duration = PING.saturating_mul(3);

/// A connection keeps a buffer of about twice the most that it has read at once, for as long as it lasts.
pub(super) const LARGEST_READ: usize = 30 << 10;

pub(crate) struct Socket {
    stream: TcpStream,
    slot: Arc<Slot>,
    silent_at: Instant,
    /// The timer for silence. It is moved on to `silent_at` only when it fires, since reads are many.
    timer: Pin<Box<Sleep>>,
}

impl Socket {
    pub fn new(stream: TcpStream, slot: Arc<Slot>) -> Socket {
        let silent_at = Instant::now() + FIRST_SILENCE;
        Socket { stream, slot, silent_at, timer: Box::pin(sleep_until(silent_at)) }
    }

    fn is_silent(&mut self, context: &mut Context<'_>) -> bool {
        while self.timer.as_mut().poll(context).is_ready() {
            if self.silent_at <= Instant::now() {
                return true;
            }
            self.timer.as_mut().reset(self.silent_at);
        }
        false
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(buffer.remaining().min(LARGEST_READ)));
        let (read, count) = (Pin::new(&mut self.stream).poll_read(context, &mut part), part.filled().len());
        buffer.advance(count);
        if matches!(read, Poll::Ready(Err(_))) {
            self.slot.connection.set_broken();
        } else if read.is_ready() {
            self.silent_at = Instant::now() + SILENCE;
        } else if self.slot.is_evicted(context.waker()) || self.is_silent(context) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        } else {
            // The kernel forgets the option whenever we answer, so it is set before each wait.
            #[cfg(target_os = "linux")]
            let _ = self.stream.set_quickack(true);
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.as_mut().poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        if matches!(written, Poll::Ready(Err(_))) {
            self.slot.connection.set_broken();
        }
        written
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
    type ConnectInfo = Arc<Slot>;

    fn connect_info(&self) -> Arc<Slot> {
        self.slot.clone()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::net::TcpListener;

    use super::super::slots::Slots;
    use super::*;

    async fn connect() -> (TcpListener, Socket) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let slot = Slots::new(1).take(stream.peer_addr().unwrap()).unwrap();
        (listener, Socket::new(stream, slot))
    }

    #[tokio::test]
    async fn stops_delaying_acknowledgements_before_it_waits() {
        let (_listener, mut socket) = connect().await;
        socket.stream.set_quickack(false).unwrap();
        assert!(!socket.stream.quickack().unwrap());
        let mut context = Context::from_waker(std::task::Waker::noop());
        assert!(Pin::new(&mut socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending());
        assert!(socket.stream.quickack().unwrap());
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_ends() {
        let (_listener, mut socket) = connect().await;
        let read =
            std::future::poll_fn(|context| Pin::new(&mut socket).poll_read(context, &mut ReadBuf::new(&mut [0])));
        assert_eq!(read.await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
