//! The request to stop in good order.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Gives what `work` gives, or `None` if the stop comes first.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.requested() => None,
        }
    }

    pub async fn requested(&self) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(|is_requested| *is_requested).await;
    }
}
