//! Balances. Unlike the other entities, a balance is not a [`Resource`](super::crud::Resource): its figures come from
//! the journal, and everything that a client can change about it affects which postings are allowed.

mod changes;
mod routes;
mod view;

pub(super) use self::changes::{insert_defaults, remove};
pub use self::routes::Routes;
