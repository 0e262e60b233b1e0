//! How much the next request may weigh.

/// Requests start at this weight, and each full one that is confirmed lets the next grow. So the time of the next answer can
/// be foreseen, and a stop can tell a slow sink from a dead one.
pub(super) const FIRST: usize = 256 << 10;
const GROWTH: usize = 4;
/// After a limit on the rate was met, a request grows by itself divided by this, so that it seldom meets the limit again.
const CAUTIOUS_GROWTH: usize = 16;

pub(super) struct Size {
    pub current: usize,
    /// What `current` may grow to.
    ceiling: usize,
    /// The most that the sink sends at once.
    pub most: usize,
    is_cautious: bool,
}

impl Size {
    pub fn new(most: usize) -> Size {
        Size { current: FIRST.min(most), ceiling: most, most, is_cautious: false }
    }

    /// A full request of this weight was confirmed. Gives how many times larger the next may be.
    pub fn grow(&mut self, weight: usize) -> f64 {
        let before = self.current.max(1);
        let grown = match self.is_cautious {
            true => before.max(weight).saturating_add(before.max(weight).div_ceil(CAUTIOUS_GROWTH)),
            false => before.saturating_mul(GROWTH),
        };
        self.current = grown.min(self.ceiling);
        self.is_cautious &= self.current < self.ceiling;
        (self.current as f64 / before as f64).clamp(1.0, GROWTH as f64)
    }

    /// The receiver will never take a request of this weight.
    pub fn cap(&mut self, weight: usize) {
        (self.current, self.ceiling) = (weight / 2, weight / 2);
    }

    /// The receiver does not take a request of this weight at present.
    pub fn throttle(&mut self, weight: usize) {
        (self.current, self.is_cautious) = (weight / 2, true);
    }

    /// One event was to blame for the halving, which must not slow all that follow.
    pub fn restore(&mut self) {
        *self = Size { current: self.current.max(FIRST).min(self.most), ..Size::new(self.most) };
    }
}
