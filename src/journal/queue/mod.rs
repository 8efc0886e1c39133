//! The journal's side of RabbitMQ in async mode: what is published, and how the consumers record it.

pub mod bulk;
pub mod message;
pub mod parking;
pub mod quarantine;
