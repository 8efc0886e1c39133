//! Ids and times that rise along a journal, whichever replica writes and whatever its clock says.

use uuid::{Builder, Uuid};

use crate::ids::{OperationId, PostingId};
use crate::values::Time;

/// A posting's id ends in this many zero bits, which number its operations.
const OPERATION_BITS: u32 = 16;
const OPERATION_MASK: u128 = (1 << OPERATION_BITS) - 1;
/// The number of bits that a UUIDv7 has below its milliseconds.
const BITS_BELOW_TIME: u32 = 80;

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
        let following = self.id.0.as_u128() + ((1 + (random & 0xff)) << OPERATION_BITS);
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
    use proptest::prelude::*;

    use super::*;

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
