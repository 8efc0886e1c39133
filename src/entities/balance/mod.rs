//! A balance is no [`Resource`](super::crud::Resource): its figures come from the journal, and all that a client can change is a rule.

mod changes;
mod routes;
mod view;

pub(super) use self::changes::{insert_default, remove};
pub use self::routes::Routes;
