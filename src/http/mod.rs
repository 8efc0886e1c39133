//! What every route shares: admitting a request, reading its path, query and body, and writing its answer.

pub mod body;
mod cors;
pub mod edge;
pub mod filter;
pub mod guard;
mod listing;
pub mod page;
mod parameters;
mod path;
mod path_split;
pub mod query;
pub mod reply;
pub mod schema;
mod service;
mod tag;
pub mod upload;
pub mod window;

pub use body::Body;
pub use cors::AllowedOrigins;
pub use filter::Filter;
pub use listing::{Counted, Listed, Listing};
pub use page::Page;
pub use path::{ParameterNames, RequestPath};
pub use path_split::PathSplit;
pub use reply::{Confidential, Count, Created, NoContent, Reply};
pub use service::Service;
pub use tag::Tag;
pub use window::Paging;

pub const DOCS_PATH: &str = "/docs";
