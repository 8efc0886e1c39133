//! The events of one delivery that RabbitMQ had no queue for.

use poem_openapi::Object;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::values::Time;

/// One entry for each type of event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Unrouted(pub Vec<UnroutedEvents>);

/// Events of one type that RabbitMQ dropped, because no queue was bound for them.
#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize)]
pub struct UnroutedEvents {
    r#type: String,
    count: u64,
    /// A replay from this time sends them again, as far as they are still kept.
    since: Time,
}

impl Unrouted {
    /// Counts an event. `time` is its own, or that of an earlier one of its type.
    pub fn add(&mut self, kind: &str, time: Time) {
        match self.0.iter_mut().find(|events| events.r#type == kind) {
            Some(events) => {
                events.count += 1;
                events.since = events.since.min(time);
            }
            None => self.0.push(UnroutedEvents { r#type: kind.into(), count: 1, since: time }),
        }
    }
}
