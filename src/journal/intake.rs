//! Keeps two batches of a ledger under way, so that one is parsed and answered while the other is written.
//!
//! A stage that always takes all that waits ends up with every client in one batch, and then only one core has work.

/// A batch of this size is not worth its round trips twice.
const UNSPLIT_MAX: usize = 32;

#[derive(Default)]
pub struct BatchSizer {
    last: usize,
}

impl BatchSizer {
    /// How many of the waiting items to take: at least one, and about half of what they and the last batch weigh.
    /// None is added once the batch weighs `max`.
    pub fn take(&mut self, weights: impl Iterator<Item = usize> + Clone, max: usize) -> usize {
        let half = (self.last + weights.clone().sum::<usize>()).div_ceil(2).clamp(UNSPLIT_MAX, max);
        self.last = 0;
        let fitting = weights.take_while(|weight| {
            let has_room = self.last < half;
            self.last += if has_room { *weight } else { 0 };
            has_room
        });
        fitting.count()
    }
}

#[cfg(test)]
#[test]
fn a_crowd_is_halved_and_a_steady_stream_is_not() {
    let mut sizer = BatchSizer::default();
    let taken = [1, 20, 100, 100, 100, 100, 100, 100, 100, 100, 2000]
        .map(|count| sizer.take(std::iter::repeat_n(1, count), 512));
    assert_eq!(taken, [1, 20, 60, 80, 90, 95, 98, 99, 100, 100, 512]);
    assert_eq!(sizer.take([1000, 1].into_iter(), 512), 1);
}
