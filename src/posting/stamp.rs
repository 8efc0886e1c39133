//! Ids and times that rise along a journal, whichever replica writes and whatever its clock says.

use uuid::{Builder, Uuid};

use crate::ids::{OperationId, PostingId};
use crate::values::Time;

/// A posting's id ends in this many zero bits, which number its operations.
const OPERATION_BITS: u32 = 16;
const OPERATION_MASK: u128 = (1 << OPERATION_BITS) - 1;
/// The number of bits that a UUIDv7 has below its milliseconds.
const BITS_BELOW_TIME: u32 = 80;
/// An id that cannot come from the clock follows the last by a random step. Replicas that decide on the same head then
/// still choose different ids, and so their entries have different hashes.
const STEP_MASK: u128 = (1 << 28) - 1;
/// After a clock was set far back, the ids of one millisecond must last for long. So the last quarter has small steps.
const SMALL_STEP_MASK: u128 = 0xff;
const LAST_QUARTER: u128 = 0b11 << 60;

/// A posting's id, a UUIDv7, and its recorded time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    pub id: PostingId,
    pub time: Time,
}

impl Stamp {
    /// The stamp that follows this one. Its id is higher and its time is no earlier.
    pub fn next(self, now: Time, random: u128) -> Self {
        let time = now.max(self.time);
        let [bytes @ .., _, _, _, _, _, _] = random.to_be_bytes();
        let from_clock =
            Builder::from_unix_timestamp_millis(time.0.timestamp_millis().unsigned_abs(), &bytes).into_uuid();
        // The cleared bit leaves room to count up without reaching the UUID's variant bits.
        let from_clock = from_clock.as_u128() & !OPERATION_MASK & !(1 << 61);
        let last = self.id.0.as_u128();
        let step_mask = if last & LAST_QUARTER == LAST_QUARTER { SMALL_STEP_MASK } else { STEP_MASK };
        let following = last + ((1 + (random & step_mask)) << OPERATION_BITS);
        Self { id: PostingId(Uuid::from_u128(from_clock.max(following))), time }
    }
}

impl PostingId {
    pub(super) fn operation(self, index: usize) -> OperationId {
        OperationId(Uuid::from_u128(self.0.as_u128() + 1 + index as u128))
    }

    /// The highest id that an operation of this posting can have.
    pub fn last_operation(self) -> OperationId {
        OperationId(Uuid::from_u128(self.0.as_u128() | OPERATION_MASK))
    }

    /// The id of one of its events. Operations take the lower half of the spare bits, and events the upper.
    pub fn event(self, index: usize) -> Uuid {
        self.operation(index + (1 << (OPERATION_BITS - 1))).0
    }
}

impl OperationId {
    pub fn posting(self) -> PostingId {
        PostingId(Uuid::from_u128(self.0.as_u128() & !OPERATION_MASK))
    }
}

/// The lowest and the highest id that can have been made in the millisecond of `time`.
pub fn ids_at(time: Time) -> [Uuid; 2] {
    let first = u128::from(time.0.timestamp_millis().max(0).unsigned_abs()) << BITS_BELOW_TIME;
    [first, first | ((1 << BITS_BELOW_TIME) - 1)].map(Uuid::from_u128)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn replicas_whose_clocks_are_behind_choose_different_ids() {
        let mut random = fastrand::Rng::with_seed(1);
        let head = Stamp::default().next("2030-01-01".parse().unwrap(), u128::MAX);
        let ids = BTreeSet::from_iter((0..1000).map(|_| head.next(Time::default(), random.u128(..)).id));
        assert_eq!(ids.len(), 1000);
    }

    #[test]
    fn the_ids_of_one_millisecond_last_for_billions_of_postings() {
        let head = Stamp::default().next("2030-01-01".parse().unwrap(), u128::MAX);
        let [before_last, last] = (0..1_000_000)
            .fold([head; 2], |[_, last], _| [last, last.next(Time::default(), u128::MAX)])
            .map(|stamp| stamp.id.0.as_u128());
        let end_of_ids = head.id.0.as_u128() | ((1 << 62) - 1);
        assert!((end_of_ids - last) / (last - before_last) > 10_000_000_000);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn stamps_rise_under_any_clock(ticks in prop::collection::vec((0..5_000i64, any::<u128>()), 1..50)) {
            let mut last = Stamp::default();
            for (micros, random) in ticks {
                let next = last.next(Time::from_micros(1_700_000_000_000_000 + micros).unwrap(), random);
                prop_assert!(next.id.0 > last.id.last_operation().0 && next.time >= last.time);
                prop_assert_eq!((next.id.0.get_version_num(), next.id.0.get_variant()), (7, uuid::Variant::RFC4122));
                prop_assert_eq!(next.id.operation(4_000).posting(), next.id);
                last = next;
            }
        }
    }
}
