//! Hides large types from the compiler's proofs of `Send`, only to keep builds short.
//!
//! For every route, the compiler proves many times over that its future is `Send`, and each proof visits every type
//! that the future can reach. From a tenant, that would be all types of every client, cache and channel of the server.
//! A proof stops at a trait object.

use std::borrow::Borrow;
use std::ops::Deref;

/// It is used like a `Box<T>`.
pub struct Erased<T>(Box<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> From<T> for Erased<T> {
    fn from(value: T) -> Self {
        Self(Box::new(value))
    }
}

impl<T> Deref for Erased<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
